"""Runs the benchmark's cells in interleaved rounds, and writes a table and a chart. See scripts/bench."""
import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TROTH = ["native", "tx", "batch", "odbc"]
BY_HAND = ["floor", "serial", "local"]
# Asynchronous two-phase commit, and batched syncs. Each cell reports whichever does best.
BITRONIX_SETTINGS = {"bitronix-a": ("false", "true"), "bitronix-b": ("true", "false"), "bitronix-c": ("true", "true")}
JARS = ["btm", "slf4j-api", "slf4j-nop", "geronimo-jta-1.2-spec", "postgresql", "mariadb-java-client"]
WARM_UP_SECONDS = 4
SANDBOX = Path(__file__).parents[2] / "scripts" / "sandbox"


@dataclass(frozen=True)
class Cell:
    name: str
    clients: int = 1
    kind: str = "threads"
    databases: int = 2
    statements: int = 1
    rows: str = "spread"
    delayed: bool = False
    store: str = "directory"


CELLS = [
    Cell("1 client"),
    Cell("4 threads", 4),
    Cell("16 threads", 16),
    Cell("64 threads", 64),
    *[Cell(f"{count} processes", count, "processes") for count in (4, 16, 64)],
    Cell("1 client, 1 ms", delayed=True),
    Cell("16 threads, 1 ms", 16, delayed=True),
    Cell("1 database", databases=1),
    Cell("4 databases", databases=4),
    Cell("100 statements", statements=100),
    Cell("100 statements, 1 ms", statements=100, delayed=True),
    Cell("16 threads, hot row", 16, rows="hot"),
    Cell("1 client, table", store="table"),
    Cell("16 threads, table", 16, store="table"),
    Cell("1 client, 1 ms, table", delayed=True, store="table"),
    Cell("1 client, etcd", store="etcd"),
    Cell("16 threads, etcd", 16, store="etcd"),
]


class Bench:
    def __init__(self, options):
        self.options = options
        self.children = []
        self.ports = {False: options.ports, True: [self.start_delay(port) for port in options.ports]}
        self.peers = {name: self.start_peer(name) for name in BITRONIX_SETTINGS if self.wants(name)}

    def wants(self, contender):
        return re.search(self.options.contenders, contender)

    def start(self, *command):
        self.children.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return self.children[-1]

    def start_delay(self, port):
        return self.start(self.options.programs / "delay", port, "1000").stdout.readline().strip()

    def start_peer(self, name):
        classes = ":".join(f"/usr/share/java/{jar}.jar" for jar in JARS)
        return self.start("java", "-cp", classes, Path(__file__).with_name("Peer.java"), name, *BITRONIX_SETTINGS[name])

    def stop(self):
        for child in self.children:
            child.kill()

    def decisions(self, store):
        """etcd's members are busy even when idle, so they start only for its cells, which come last."""
        if store == "etcd":
            subprocess.run([SANDBOX, "etcd", "up"], check=True, stdout=subprocess.DEVNULL)
            return subprocess.check_output([SANDBOX, "etcd", "url"], text=True).strip()
        return "resource:orders" if store == "table" else os.environ["BENCH_DIRECTORY"] + "/decisions"

    def load(self, contender, verb, seconds, cell):
        words = [contender, verb, seconds, cell.clients, cell.kind, cell.databases, cell.statements, cell.rows]
        command = [self.options.programs / "load", *map(str, words), *self.ports[cell.delayed]]
        return json.loads(subprocess.check_output(command, timeout=seconds + 120))

    def measure(self, contender, cell, seconds):
        if contender not in self.peers:
            return self.load(contender, "run", seconds, cell)
        peer = self.peers[contender]
        print(seconds, cell.clients, cell.databases, cell.statements, cell.rows, *self.ports[cell.delayed],
              file=peer.stdin, flush=True)
        return json.loads(peer.stdout.readline())

    def warm_up(self):
        for name in self.peers:
            for cell in (Cell("", 16), Cell("", 4), Cell("")):
                self.measure(name, cell, WARM_UP_SECONDS)

    def run_cell(self, cell):
        """Each contender's runs. A shuffled order in each round spreads any drift over all of them."""
        print(cell.name, file=sys.stderr)
        os.environ["BENCH_DECISIONS"] = self.decisions(cell.store)
        peers = [] if cell.kind == "processes" else list(self.peers)
        ours = [name for name in TROTH + BY_HAND if name != "odbc" or cell.store != "table"]  # ODBC holds no store.
        runs = {name: [] for name in [*filter(self.wants, ours), *peers]}
        for _ in range(self.options.rounds):
            for name in random.sample(list(runs), len(runs)):
                runs[name].append(self.measure(name, cell, self.options.seconds))
        if peers:
            runs["bitronix"] = max((runs.pop(name) for name in peers), key=lambda each: median(each, "rate"))
        return runs

    def run_latencies(self):
        os.environ["BENCH_DECISIONS"] = self.decisions("directory")
        starts = {name: [] for name in ("native", "local")}
        for _ in range(21):
            for name, runs in starts.items():
                runs.append(self.load(name, "start", 0, Cell("")))
        figures = {"Open to first commit": starts["native"], "Connecting, and two plain commits": starts["local"]}
        for branches in (100, 1000):
            figures[f"Recovering {branches} branches in doubt"] = [self.load("recovery", branches, 0, Cell(""))]
        return figures


def median(runs, key):
    return statistics.median(run[key] for run in runs)


def table(heading, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows]) + "\n"


def rate_and_spread(runs):
    rates = [run["rate"] for run in runs]
    digits = 1 if median(runs, "rate") < 100 else 0
    return f"{median(runs, 'rate'):,.{digits}f} ±{50 * (max(rates) - min(rates)) / median(runs, 'rate'):.0f}%"


def ratio(runs, top, bottom):
    return f"{median(runs[top], 'rate') / median(runs[bottom], 'rate'):.2f}" if top in runs and bottom in runs else ""


def report(results, latencies):
    names = [name for name in [*TROTH, "bitronix", *BY_HAND] if any(name in runs for runs in results.values())]

    def by_contender(title, show):
        rows = [[cell, *(show(runs[name]) if name in runs else "" for name in names)] for cell, runs in results.items()]
        return table([title, *names], rows)

    pairs = [("native", "floor"), ("tx", "floor"), ("native", "bitronix"), ("batch", "bitronix"), ("native", "local"),
             ("odbc", "native")]
    return "\n".join([
        by_contender("Transactions a second", rate_and_spread),
        table(["Ratio", *(f"{top} / {bottom}" for top, bottom in pairs)],
              [[cell, *(ratio(runs, *pair) for pair in pairs)] for cell, runs in results.items()]),
        by_contender("p50, p99 in ms", lambda runs: f"{median(runs, 'p50_us') / 1000:.2f}, {median(runs, 'p99_us') / 1000:.1f}"),
        by_contender("Client CPU in µs, resident MB", lambda runs: f"{median(runs, 'cpu_us'):.0f}, {median(runs, 'resident_mb'):.0f}"),
        table(["Time", "ms"], [[name, f"{median(runs, 'ms'):.1f}"] for name, runs in latencies.items()]),
    ])


def draw(results, path):
    from matplotlib.figure import Figure

    cells = [cell for cell, runs in results.items() if "bitronix" in runs]
    names = [name for name in TROTH + ["floor"] if all(name in results[cell] for cell in cells)]
    figure = Figure(figsize=(8, 1 + 0.55 * len(cells)), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(names):
        bars = axes.barh([row + index / (len(names) + 1) for row in range(len(cells))],
                         [float(ratio(results[cell], name, "bitronix")) for cell in cells], 1 / (len(names) + 1), label=name)
        axes.bar_label(bars, fmt="%.2f", fontsize=7, padding=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks([row + 0.3 for row in range(len(cells))], cells)
    axes.set_xlabel("throughput, as a multiple of Bitronix at its best")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--programs", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--ports", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--cells", default="", metavar="REGEX", help="only these cells; `times` names start-up and recovery")
    parser.add_argument("--contenders", default="", metavar="REGEX", help="only these contenders")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each run")
    options = parser.parse_args()

    bench = Bench(options)
    try:
        bench.warm_up()
        latencies = bench.run_latencies() if re.search(options.cells, "times") else {}
        results = {cell.name: bench.run_cell(cell) for cell in CELLS if re.search(options.cells, cell.name)}
    finally:
        bench.stop()
    text = report(results, latencies)
    print(text)
    (options.programs / "results.md").write_text(text)
    if bench.peers and results:
        draw(results, options.programs / "results.png")
    print(f"The table and chart are in {os.path.relpath(options.programs)}/results.*")


if __name__ == "__main__":
    main()
