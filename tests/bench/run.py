"""Runs the benchmark's cells in interleaved rounds, and writes a table and a chart. See scripts/bench."""
import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import switches
from figures import median, rate_and_spread, ratio, table

TROTH = ["native", "pooled", "tx", "batch", "merged", "odbc"]
BATCHES = ("batch", "merged")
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
    processes: int = 1
    databases: int = 2
    statements: int = 1
    rows: str = "spread"
    delayed: bool = False
    store: str = "directory"
    only: tuple = ()  # The contenders, if not all.


CELLS = [
    Cell("1 client"),
    Cell("4 threads", 4),
    Cell("16 threads", 16),
    Cell("64 threads", 64),
    *[Cell(f"{count} processes", count, count) for count in (4, 16, 64)],
    Cell("1 client, 1 ms", delayed=True),
    Cell("16 threads, 1 ms", 16, delayed=True),
    Cell("64 threads, 1 ms", 64, delayed=True),
    Cell("1 database", databases=1),
    Cell("4 databases", databases=4),
    Cell("100 statements", statements=100),
    Cell("100 statements, 1 ms", statements=100, delayed=True),
    Cell("16 threads, hot row", 16, rows="hot"),
    Cell("64 threads, 5% refused", 64, rows="refusals", only=BATCHES),
    Cell("64 threads, 1% repeated keys", 64, rows="keys", only=BATCHES),
    Cell("64 threads, 1 and 100 statements", 64, rows="mixed", only=BATCHES),
    Cell("64 threads, 4 shards", 64, databases=4, rows="crossed", only=BATCHES),
    *[Cell(f"64 threads in {count} processes, 10 rows", 64, count, rows="few:10", only=BATCHES) for count in (2, 8)],
    Cell("1 client, table", store="table"),
    Cell("16 threads, table", 16, store="table"),
    Cell("64 threads, table", 64, store="table"),
    Cell("1 client, 1 ms, table", delayed=True, store="table"),
    Cell("1 client, etcd", store="etcd"),
    Cell("16 threads, etcd", 16, store="etcd"),
    Cell("64 threads, etcd", 64, store="etcd"),
]

# "submitted" is one thread with this many batches in flight. It runs beside the others' 16 threads.
IN_FLIGHT = 256
BESIDE_SUBMITTED = "16 threads"

# Transfers that take the databases in one order, and transfers that debit first, by the number of accounts.
DEADLOCK_CELLS = {f"deadlocks, {accounts:,} accounts": accounts for accounts in (1000, 10)}
DEADLOCK_CONTENDERS = {"run": "`troth_run()`", "batch": "Batches", "merged": "Merged batches", "bitronix-c": "Bitronix"}
ORDERS = ("ordered", "crossed")

AGAINST_HAND = ["saga", "hand", "queued", "hand-queued"]
SAGA_CELLS = {
    **{Cell(f"saga, {steps}, {workers}", clients, databases=1, statements=statements): AGAINST_HAND
       for steps, statements in (("SQL steps", 1), ("empty steps", 0))
       for workers, clients in (("1 worker", 1), ("16 workers", 16))},
    Cell("saga, TCC and XA, 16 threads, hot rows", 16, rows="hot"): ["native", "saga", "tcc"],
}
CLAIM_CELL = "saga claims"
# By server: its place among the load's databases, and the SQL for a number's key and to refresh statistics.
CLAIM_SERVERS = {"orders": (1, "n::text::bytea", "VACUUM ANALYZE"), "billing": (2, "n", "ANALYZE TABLE")}
OUTBOX_CELLS = ["outbox drain", "outbox latency", "outbox memory"]
OUTBOX_SERVERS = {"orders": "billing", "billing": "orders"}  # Each with the other.
OUTBOX_LANES = 4
DRAINED_DIGITS = 5
INBOX_CELLS = {f"inbox on {server}, {consumers} consuming": (server, consumers) for server in OUTBOX_SERVERS for consumers in (1, 4)}
# Each with its consumer, and its number of ordering keys.
INBOX_CONTENDERS = {"bare": ("bare", 0), "no keys": ("inbox", 0), "1,000 keys": ("inbox", 1000), "1 key": ("inbox", 1)}


def sql(server, *statements, twin=False):
    """With `twin`, in the server's second database."""
    if twin:
        statements = (r"\connect orders2" if server == "orders" else "USE billing2", *statements)
    script = "".join(f"{each}\n" if each.startswith("\\") else f"{each};\n" for each in statements)
    return subprocess.run([SANDBOX, "sql", server], input=script, stdout=subprocess.PIPE, text=True, check=True).stdout


def numbers(digits):
    """A table of 10 ** digits different numbers n, each of digits + 1 digits."""
    ten = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    number = " + ".join(f"{10 ** place} * t{place}.d" for place in range(digits))
    tables = ", ".join(f"({ten}) t{place}" for place in range(digits))
    return f"(SELECT {10 ** digits} + {number} AS n FROM {tables}) numbers"


def fill_runs(server, digits, twin):
    """10 ** digits runs: half finished, 40% waiting to be tried again, and 10% due."""
    _, key, analyze = CLAIM_SERVERS[server]
    now, week = int(time.time() * 1000), 7 * 24 * 3600 * 1000
    sql(server, "TRUNCATE troth_runs",
        "INSERT INTO troth_runs (name, run_key, id, version, pattern, steps, queue, due_at, epoch, state, attempts,"
        f" started_at, payload) SELECT 'bench', {key}, n, 1, 0, 'first second',"
        " CASE WHEN n % 2 = 0 THEN '' ELSE 'bench:1' END,"
        f" CASE WHEN n % 10 = 1 THEN {now} - n ELSE {now + week} + n END, 0, CASE WHEN n % 2 = 0 THEN 3 ELSE 0 END,"
        f" 0, {now}, '{{}}' FROM {numbers(digits)} ORDER BY numbers.n",
        f"{analyze} troth_runs", *(["CHECKPOINT"] if server == "orders" else []), twin=twin)
    plan = sql(server, f"EXPLAIN SELECT run_key, payload FROM troth_runs WHERE queue = 'bench:1' AND due_at <= {now}"
               " ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED", twin=twin)
    print(plan, file=sys.stderr)
    if "troth_runs_due" not in plan or "sort" in plan.lower():
        sys.exit(f"on {server}, the claim does not read its index in order")


class Bench:
    def __init__(self, options, with_peers):
        self.options = options
        self.children = []
        self.ports = {False: options.ports, True: [self.start_delay(port) for port in options.ports]}
        self.peers = {name: self.start_peer(name) for name in BITRONIX_SETTINGS if with_peers and self.wants(name)}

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
        """etcd's members are busy even when idle, so they start only for its cells, which come together."""
        if store == "etcd":
            subprocess.run([SANDBOX, "etcd", "up"], check=True, stdout=subprocess.DEVNULL)
            return subprocess.check_output([SANDBOX, "etcd", "url"], text=True).strip()
        return "resource:orders" if store == "table" else os.environ["BENCH_DIRECTORY"] + "/decisions"

    def stop_etcd(self):
        if os.environ.get("BENCH_DECISIONS", "").startswith("etcd"):
            subprocess.run([SANDBOX, "etcd", "down"], check=True, stdout=subprocess.DEVNULL)

    def load(self, contender, verb, seconds, cell):
        words = [contender, verb, seconds, cell.clients, cell.processes, cell.databases, cell.statements, cell.rows]
        command = [self.options.programs / "load", *map(str, words), *self.ports[cell.delayed]]
        return json.loads(subprocess.check_output(command, timeout=seconds + 120))

    def measure(self, contender, cell, seconds):
        if contender == "submitted":
            cell = replace(cell, clients=IN_FLIGHT)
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

    def interleave(self, names, measure):
        """Each one's runs. A shuffled order in each round spreads any drift over all of them."""
        runs = {name: [] for name in names}
        for _ in range(self.options.rounds):
            for name in random.sample(list(runs), len(runs)):
                runs[name].append(measure(name))
        return runs

    def run_cell(self, cell):
        print(cell.name, file=sys.stderr)
        os.environ["BENCH_DECISIONS"] = self.decisions(cell.store)
        peers = [] if cell.processes > 1 or cell.only else list(self.peers)
        ours = [name for name in cell.only or TROTH + BY_HAND if name != "odbc" or cell.store != "table"]  # ODBC holds no store.
        ours += ["submitted"] if cell.name == BESIDE_SUBMITTED else []
        runs = self.interleave([*filter(self.wants, ours), *peers],
                               lambda name: self.measure(name, cell, self.options.seconds))
        if peers:
            runs["bitronix"] = max((runs.pop(name) for name in peers), key=lambda each: median(each, "rate"))
        return runs

    def run_deadlock_cell(self, name):
        print(name, file=sys.stderr)
        os.environ["BENCH_DECISIONS"] = self.decisions("directory")
        cells = {order: Cell(name, 32, rows=f"{order}:{DEADLOCK_CELLS[name]}") for order in ORDERS}
        pairs = [(contender, order) for contender in filter(self.wants, DEADLOCK_CONTENDERS) for order in ORDERS]
        return self.interleave(pairs, lambda pair: self.measure(pair[0], cells[pair[1]], 5 * self.options.seconds))

    def create_runs_table(self, database):
        """Any use of the engine does that. Databases count from 1."""
        os.environ["BENCH_DECISIONS"] = self.decisions("directory")
        self.load("saga", "claim", 0, Cell("", databases=database, statements=0))

    def run_saga_cell(self, cell):
        print(cell.name, file=sys.stderr)
        self.create_runs_table(1)
        sql("orders", "SET client_min_messages = warning", "TRUNCATE troth_runs", "DROP TABLE IF EXISTS hand_runs",
            "CREATE TABLE hand_runs (LIKE troth_runs INCLUDING ALL)")
        return self.interleave(filter(self.wants, SAGA_CELLS[cell]),
                               lambda name: self.measure(name, cell, self.options.seconds / 2))

    def run_claims(self, server):
        """The small table is in the server's first database and the large one in its second, so they can alternate."""
        print(f"{CLAIM_CELL} on {server}", file=sys.stderr)
        first = CLAIM_SERVERS[server][0]
        homes = {3: first, 6: first + 2}
        for digits, home in homes.items():
            self.create_runs_table(home)
            fill_runs(server, digits, twin=home != first)
        return self.interleave(
            homes, lambda digits: self.load("saga", "claim", 0, Cell("", databases=homes[digits], statements=0)))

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


class MessageBench:
    def __init__(self, bench):
        self.bench = bench
        self.troth = bench.options.programs.parents[1] / "troth"
        url = subprocess.check_output([SANDBOX, "rabbitmq", "up"], text=True).strip()
        usual = (Path(os.environ["TROTH_SANDBOX"]) / "troth.ini").read_text()
        config = Path(os.environ["BENCH_DIRECTORY"]) / "outbox.ini"
        config.write_text(re.sub("(?m)^url = ", "patterns = true\nurl = ", usual).replace("[troth]", f"[troth]\nbroker = {url}"))
        os.environ["TROTH_CONFIG"] = str(config)
        subprocess.run([self.troth, "init"], check=True, stdout=subprocess.DEVNULL)

    def run(self, *words, program="outbox"):
        return json.loads(subprocess.check_output([self.bench.options.programs / program, *map(str, words)], timeout=300))

    def fill(self, server, digits):
        """Send one message, and replace it with 10 ** digits copies."""
        _, key, analyze = CLAIM_SERVERS[server]
        copied = "exchange, routing_key, ordering_key, content, body_size, delay_ms, sent_at, due_at"
        sql(server, "TRUNCATE troth_outbox")
        self.run("send", server)
        sql(server, f"CREATE TEMPORARY TABLE model AS SELECT {copied} FROM troth_outbox", "TRUNCATE troth_outbox",
            f"INSERT INTO troth_outbox (id, lane, {copied}) SELECT {key}, n % {OUTBOX_LANES}, {copied}"
            f" FROM model, {numbers(digits)}",
            f"{analyze} troth_outbox", *(["CHECKPOINT"] if server == "orders" else []))

    @contextmanager
    def relay(self, server):
        relay = self.bench.start(self.troth, "relay", "--json", "--resource", server)
        yield relay
        relay.terminate()
        relay.communicate(timeout=60)

    def drain(self, name):
        if name == "bare":
            return self.run("bare", 10 ** DRAINED_DIGITS)
        self.fill(name, DRAINED_DIGITS)
        return self.run("drain", name, 10 ** DRAINED_DIGITS)

    def drain_table(self):
        runs = self.bench.interleave(["bare", *OUTBOX_SERVERS], self.drain)
        return table([f"{10 ** DRAINED_DIGITS:,} messages of 256 bytes", "A second", "Against bare"],
                     [[name if name == "bare" else f"relay from {name}", rate_and_spread(runs[name]), ratio(runs, name, "bare")]
                      for name in runs])

    def latency_table(self):
        rows = []
        for server, other in OUTBOX_SERVERS.items():
            sql(server, "TRUNCATE troth_outbox")
            with self.relay(server):
                for commit, words in (("one phase", []), ("two phases", [other])):
                    times = self.run("latency", server, *words)["ms"]
                    rows.append([f"{server}, {commit}", f"{statistics.median(times):.1f}", f"{max(times):.1f}"])
        return table(["Commit to arrival, in ms", "Median", "Longest"], rows)

    def peak_mb(self, server, digits):
        """Of `troth relay`, by the time that it has published 10,000 or more."""
        self.fill(server, digits)
        give_up = time.monotonic() + 120
        with self.relay(server) as relay:
            while int(re.search(r"\d+", sql(server, "SELECT count(*) FROM troth_outbox"))[0]) > 10 ** digits - 10_000:
                if time.monotonic() > give_up:
                    sys.exit(f"the relay is not draining {server}")
                time.sleep(0.2)
            peak_kb = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{relay.pid}/status").read_text())[1]
        sql(server, "TRUNCATE troth_outbox")
        return f"{int(peak_kb) / 1024:.1f}"

    def memory_table(self):
        return table(["The relay's peak, in MB", "10,000 waiting", "1,000,000 waiting"],
                     [[server, *(self.peak_mb(server, digits) for digits in (4, 6))] for server in OUTBOX_SERVERS])

    def consume(self, contender, server, consumers):
        consumer, keys = INBOX_CONTENDERS[contender]
        port = dict(zip(OUTBOX_SERVERS, self.bench.options.ports))[server]
        sql(server, "TRUNCATE troth_inbox")
        return self.run(consumer, server, consumers, keys, self.bench.options.seconds / 2, port, program="inbox")

    def inbox_row(self, name):
        print(name, file=sys.stderr)
        runs = self.bench.interleave(INBOX_CONTENDERS, lambda contender: self.consume(contender, *INBOX_CELLS[name]))
        return [name, *map(rate_and_spread, runs.values()),
                ratio(runs, "no keys", "bare"), ratio(runs, "1,000 keys", "no keys"), ratio(runs, "1 key", "no keys")]

    def report(self, names):
        tables = dict(zip(OUTBOX_CELLS, (self.drain_table, self.latency_table, self.memory_table)))
        text = ""
        for name in filter(tables.get, names):
            print(name, file=sys.stderr)
            text += "\n" + tables[name]()
        rows = [self.inbox_row(name) for name in names if name in INBOX_CELLS]
        heading = ["Messages a second", *INBOX_CONTENDERS, "no keys / bare", "1,000 keys / no keys", "1 key / no keys"]
        return text + ("\n" + table(heading, rows) if rows else "")


def report(results, latencies):
    names = [name for name in [*TROTH, "submitted", "bitronix", *BY_HAND] if any(name in runs for runs in results.values())]

    def by_contender(title, show):
        rows = [[cell, *(show(runs[name]) if name in runs else "" for name in names)] for cell, runs in results.items()]
        return table([title, *names], rows)

    pairs = [("native", "floor"), ("tx", "floor"), ("native", "bitronix"), ("batch", "bitronix"), ("native", "local"),
             ("pooled", "native"), ("odbc", "native"),
             *((top, bottom) for top in ("merged", "submitted") for bottom in ("batch", "bitronix", "local"))]
    return "\n".join([
        by_contender("Transactions a second", rate_and_spread),
        table(["Ratio", *(f"{top} / {bottom}" for top, bottom in pairs)],
              [[cell, *(ratio(runs, *pair) for pair in pairs)] for cell, runs in results.items()]),
        by_contender("p50, p99 in ms", lambda runs: f"{median(runs, 'p50_us') / 1000:.2f}, {median(runs, 'p99_us') / 1000:.1f}"),
        by_contender("Client CPU in µs, resident MB", lambda runs: f"{median(runs, 'cpu_us'):.0f}, {median(runs, 'resident_mb'):.0f}"),
        table(["Time", "ms"], [[name, f"{median(runs, 'ms'):.1f}"] for name, runs in latencies.items()]),
    ])


def deadlock_report(results):
    rows = [[f"{title}, {cell.split(', ', 1)[1]}", *(rate_and_spread(runs[name, order]) for order in ORDERS),
             ratio(runs, (name, "crossed"), (name, "ordered"))]
            for cell, runs in results.items() for name, title in DEADLOCK_CONTENDERS.items() if (name, "crossed") in runs]
    return "\n" + table(["Transfers a second", "One order", "Debit first", "Ratio"], rows) if rows else ""


def saga_report(results, claims):
    names = [*AGAINST_HAND, "tcc", "native"]
    pairs = [("saga", "hand"), ("queued", "hand-queued"), ("saga", "native"), ("tcc", "native")]
    rates = [[cell, *(rate_and_spread(runs[name]) if name in runs else "" for name in names),
              *(ratio(runs, *pair) for pair in pairs)] for cell, runs in results.items()]
    times = [[server, *(f"{median(runs[digits], 'ms'):.2f}" for digits in (3, 6)),
              f"{median(runs[6], 'ms') / median(runs[3], 'ms'):.2f}"] for server, runs in claims.items()]
    tables = [(["Runs a second", *names, *(f"{top} / {bottom}" for top, bottom in pairs)], rates),
              (["Claim and finish, in ms", "1,000 stored", "1,000,000 stored", "Ratio"], times)]
    return "".join("\n" + table(heading, rows) for heading, rows in tables if rows)


def draw(results, path):
    from matplotlib.figure import Figure

    cells = [cell for cell, runs in results.items() if "bitronix" in runs]
    names = [name for name in ("native", "batch", "merged") if all(name in results[cell] for cell in cells)]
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
    parser.add_argument("--cells", default="", metavar="REGEX", help="only these cells; `times` names start-up and recovery, `deadlocks` all on those, `saga` all on sagas and TCC, `outbox` all on the relay, `inbox` all on the inbox, `switch` all on the XA switches")
    parser.add_argument("--contenders", default="", metavar="REGEX", help="only these contenders")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each run; half of it in the sagas' and the inbox's cells, and five times it in the deadlocks'")
    options = parser.parse_args()

    def chosen(cells):
        return [cell for cell in cells if re.search(options.cells, cell.name)]

    deadlock_cells = [name for name in DEADLOCK_CELLS if re.search(options.cells, name)]
    bench = Bench(options, with_peers=bool(chosen(CELLS) or deadlock_cells))
    try:
        bench.warm_up()
        latencies = bench.run_latencies() if re.search(options.cells, "times") else {}
        results = {cell.name: bench.run_cell(cell) for cell in chosen(CELLS)}
        bench.stop_etcd()
        deadlocks = {name: bench.run_deadlock_cell(name) for name in deadlock_cells}

        sagas = {cell.name: bench.run_saga_cell(cell) for cell in chosen(SAGA_CELLS)}
        claims = {server: bench.run_claims(server) for server in CLAIM_SERVERS if re.search(options.cells, CLAIM_CELL)}
        message_cells = [name for name in [*OUTBOX_CELLS, *INBOX_CELLS] if re.search(options.cells, name)]
        message_text = MessageBench(bench).report(message_cells) if message_cells else ""
        switch_text = switches.report(bench, Cell)
    finally:
        bench.stop()
    text = (report(results, latencies) if results or latencies else "") + deadlock_report(deadlocks)
    text += saga_report(sagas, claims) + message_text + switch_text
    print(text)
    (options.programs / "results.md").write_text(text)
    if bench.peers and results:
        draw(results, options.programs / "results.png")
    print(f"The table and chart are in {os.path.relpath(options.programs)}/results.*")


if __name__ == "__main__":
    main()
