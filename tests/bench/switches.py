"""The benchmark's cells for the XA switches. See switches.c."""
import os
import re
import sys

from figures import rate_and_spread, ratio, table

# By name: the server's place among the load's databases, and the number of visits.
CELLS = {f"switch, {server}, {title}": (database, visits)
         for server, database in (("PostgreSQL", 1), ("MySQL or MariaDB", 2))
         for title, visits in (("1 visit", 1), ("3 visits", 3))}
# Each switch, and what sends the same statements by hand.
BY_HAND = {"xa-plain": "xa-hand", "xa-join": "xa-hand", "xa-tms": "xa-hand-separate"}


def run_cell(bench, make_cell, name):
    print(name, file=sys.stderr)
    os.environ["BENCH_DECISIONS"] = bench.decisions("directory")
    database, visits = CELLS[name]
    cell = make_cell(name, databases=database, statements=visits)
    switches = list(filter(bench.wants, BY_HAND))
    runs = bench.interleave([*switches, *dict.fromkeys(BY_HAND[switch] for switch in switches)],
                            lambda contender: bench.measure(contender, cell, bench.options.seconds))
    return [[f"{name.split(', ', 1)[1]}, {switch.removeprefix('xa-')}", rate_and_spread(runs[switch]),
             rate_and_spread(runs[BY_HAND[switch]]), ratio(runs, switch, BY_HAND[switch])] for switch in switches]


def report(bench, make_cell):
    rows = [row for name in CELLS if re.search(bench.options.cells, name) for row in run_cell(bench, make_cell, name)]
    return "\n" + table(["Transactions a second", "Switch", "By hand", "Ratio"], rows) if rows else ""
