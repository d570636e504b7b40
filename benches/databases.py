"""A first load from PostgreSQL and a 1% delta into PostgreSQL, beside dlt on each of its back ends.

.ci/services python benches/databases.py target/release/deltachain [--rows N] [--jobs first delta]

It needs dlt[postgres,parquet], sqlalchemy, pandas, connectorx and adbc-driver-postgresql.
"""

import argparse
import itertools
import json
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple

TABLE = """
CREATE TABLE orders AS
SELECT id::bigint, lpad((id / 4)::text, 10, '0') AS doc, (id % 4)::bigint AS item,
       date '2024-01-01' + id / ({rows} / 700) AS day, (1000 + id % 41)::text AS plant,
       'MAT-' || abs(hashint4(id) % 50000) AS material, md5(id::text) AS reference,
       (abs(hashint4(id + 1) % 100000) / 1000.0)::numeric(13,3) AS quantity,
       (abs(hashint4(id + 2) % 10000000) / 100.0)::numeric(15,2) AS amount,
       timestamptz '2024-01-01 00:00Z' + id * interval '1 second' AS changed_at
FROM generate_series(1, {rows}) id;
ALTER TABLE orders ADD PRIMARY KEY (id);
CREATE INDEX ON orders (changed_at);
"""
NIGHT = "UPDATE orders SET amount = amount + 1, changed_at = clock_timestamp() WHERE {rows}"
CHANGED = {"recent": "id > {rows} * 0.9 AND id % 10 = {night} % 10", "scattered": "id % 100 = {night} % 100"}
TOTALS = "SELECT count(*), sum(quantity), sum(amount), sum(length(material)) AS letters FROM {table}"
PROJECT = """
connections:
  erp: {url: "${env.BENCH_URL}"}
sources:
  changes: {connection: erp, table: orders, delta_field: changed_at}
stores:
  orders: {like: changes, key: [id], key_figures: [quantity, amount]}
destinations:
  mirror: {connection: erp, table: mirror}
dtps:
  orders_in: {from: changes, to: orders}
  mirror_out: {from: orders, to: mirror}
chains:
  first: {steps: [update: orders]}
  delta: {steps: [update: mirror]}
"""
READERS = ["pyarrow", "connectorx", "connectorx-stream"]
Totals = tuple[Decimal, ...]
# How dlt reads, in what form it loads, and how it writes.
Way = tuple[str, str, str]


class Run(NamedTuple):
    seconds: float
    # With the time that dlt takes to be imported. deltachain's start-up always counts.
    whole: float
    mib: int


def sql(statement: str) -> str:
    command = ["psql", os.environ["BENCH_URL"], "-XqAt", "-F,", "-c", statement]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def numbers(cells: Iterable[object]) -> Totals:
    return tuple(Decimal(str(cell)) for cell in cells)


def totals_of(table: str) -> Totals:
    return numbers(sql(TOTALS.format(table=table)).split(","))


def run_dlt(home: str, reader: str, form: str, strategy: str) -> float:
    """Gives the seconds that it took. Starting Python and importing dlt do not count."""
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", RUNTIME__LOG_LEVEL="ERROR", DLT_DATA_DIR=home)
    import connectorx  # noqa: F401
    import dlt
    import pyarrow.parquet  # noqa: F401
    from dlt.sources.sql_database import sql_table

    url, start = os.environ["BENCH_URL"], time.perf_counter()
    backend = "pyarrow" if reader == "pyarrow" else "connectorx"
    options = {"return_type": "arrow_stream"} if reader == "connectorx-stream" else {}
    rows = sql_table(
        url.replace("postgresql:", "postgresql+psycopg2:"),
        table="orders",
        backend=backend,  # type: ignore[arg-type]
        backend_kwargs=options | ({"conn": url} if backend == "connectorx" else {"tz": "UTC"}),
        chunk_size=200_000,
        incremental=dlt.sources.incremental("changed_at"),
    )
    merges = {"disposition": "merge", "strategy": strategy}
    rows.apply_hints(write_disposition="append" if strategy in ("files", "append") else merges)  # type: ignore[arg-type]
    files, table = dlt.destinations.filesystem(f"{home}/out"), dlt.destinations.postgres(url)
    pipeline = dlt.pipeline("bench", destination=files if strategy == "files" else table, dataset_name="dlt")
    pipeline.run(rows, loader_file_format=form)  # type: ignore[arg-type]
    return time.perf_counter() - start


def measure(kind: str, *words: str) -> None:
    """Runs one contender, in a process of its own so that its memory can be told."""
    start = time.perf_counter()
    if kind == "dlt":
        seconds, whose = run_dlt(*words), resource.RUSAGE_SELF
    else:
        subprocess.run(words, stdout=sys.stderr, check=True)
        seconds, whose = time.perf_counter() - start, resource.RUSAGE_CHILDREN
    print(json.dumps([seconds, time.perf_counter() - start, resource.getrusage(whose).ru_maxrss // 1024]))


class Bench:
    def __init__(self, binary: str, home: Path, under: list[str]) -> None:
        self.ours, self.theirs, self.under = home / "deltachain", home / "dlt", under
        self.command = [binary, "-C", str(self.ours)]
        self.figures: dict[str, list[Run]] = defaultdict(list)
        self.ours.mkdir()
        (self.ours / "deltachain.yaml").write_text(PROJECT)

    def time(self, name: str | None, *words: str) -> None:
        """A run with no name only prepares."""
        sql("CHECKPOINT")
        os.sync()
        command = [*(self.under if name else []), sys.executable, __file__, "--measure", *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
        if name:
            self.figures[name].append(Run(*json.loads(done.stdout)))

    def deltachain(self, name: str | None, chain: str) -> None:
        self.time(name, "command", *self.command, "run", chain)

    def dlt(self, name: str | None, *settings: str) -> None:
        self.time(name, "dlt", str(self.theirs), *settings)

    def stored(self) -> Totals:
        query = [*self.command, "query", TOTALS.format(table="orders"), "--format", "csv"]
        return numbers(subprocess.check_output(query, text=True).splitlines()[1].split(","))

    def in_files(self) -> Totals:
        from pyarrow import compute, parquet

        rows = parquet.read_table(self.theirs / "out/dlt/orders")
        sums = [rows["quantity"], rows["amount"], compute.utf8_length(rows["material"])]
        return numbers([rows.num_rows, *(compute.sum(column).as_py() for column in sums)])

    def start_anew(self) -> None:
        for folder in (self.ours / ".deltachain", self.theirs):
            shutil.rmtree(folder, ignore_errors=True)

    def race(self, job: str, ways: list[Way], times: int, lap: Callable[[str, Way], None]) -> None:
        """Tries each of dlt's ways once, and its quickest more often. deltachain runs beside each."""
        names = {f"dlt {' '.join(way)}": way for way in ways}
        for name, way in names.items():
            lap(name, way)
        quickest = min(names, key=lambda name: self.figures[name][0].seconds)
        for _ in range(times - 1):
            lap(quickest, names[quickest])
        print(f"{job}: median seconds (least to most), with start-up, and peak memory")
        for name, runs in self.figures.items():
            seconds = [run.seconds for run in runs]
            spread = f"({min(seconds):.2f} to {max(seconds):.2f})"
            whole, peak = statistics.median(run.whole for run in runs), max(run.mib for run in runs)
            print(f"  {name:42} {statistics.median(seconds):6.2f} {spread:17} {whole:6.2f} {peak:5} MiB")
        sys.stdout.flush()
        self.figures.clear()

    def first(self, times: int) -> None:
        """dlt only appends to Parquet files, where deltachain also fills a keyed store and its change log."""
        source = totals_of("orders")

        def lap(name: str, way: Way) -> None:
            self.start_anew()
            self.deltachain("deltachain", "first")
            self.dlt(name, *way)
            compare(source, self.stored(), self.in_files())

        self.race("first load", [(reader, "parquet", "files") for reader in READERS], times, lap)

    def delta(self, times: int, rows: int) -> None:
        """Both read the changed rows by their stamp, and merge them into a table with an index on its key."""
        self.start_anew()
        self.deltachain(None, "delta")
        self.dlt(None, "connectorx-stream", "csv", "append")
        sql("CREATE UNIQUE INDEX ON dlt.orders (id)")
        ways = list(itertools.product(READERS[:2], ["csv", "parquet"], ["delete-insert", "upsert"]))
        nights = itertools.count()

        def lap(changed: str, name: str | None, way: Way) -> None:
            sql(NIGHT.format(rows=CHANGED[changed].format(rows=rows, night=next(nights))))
            sql("VACUUM")
            self.deltachain(name and "deltachain", "delta")
            self.dlt(name, *way)
            compare(totals_of("orders"), totals_of("mirror"), totals_of("dlt.orders"))

        sql("ANALYZE")
        # The first night makes dlt's staging tables.
        lap("recent", None, ways[0])
        for changed in CHANGED:
            self.race(f"delta, {changed} keys", ways, times, partial(lap, changed))


def compare(source: Totals, ours: Totals, theirs: Totals) -> None:
    if not source == ours == theirs:
        sys.exit(f"results differ: {source} in the source, {ours} here, {theirs} in dlt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--times", type=int, default=5, help="runs of dlt's quickest way")
    parser.add_argument("--jobs", nargs="+", choices=["first", "delta"], default=["first", "delta"])
    parser.add_argument("--under", default="", help="a command to start each timed run with, such as taskset")
    arguments = parser.parse_args()
    login = f"tester:correct-horse@127.0.0.1:{os.environ['TEST_POSTGRES_PORT']}"
    os.environ["BENCH_URL"] = f"postgresql://{login}/postgres?sslmode=disable"
    sql(TABLE.format(rows=arguments.rows))
    sql("VACUUM (FREEZE, ANALYZE)")
    with tempfile.TemporaryDirectory() as home:
        bench = Bench(str(Path(arguments.binary).resolve()), Path(home), shlex.split(arguments.under))
        if "first" in arguments.jobs:
            bench.first(arguments.times)
        if "delta" in arguments.jobs:
            bench.delta(arguments.times, arguments.rows)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main()
