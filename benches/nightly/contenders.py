"""The same nightly job on each system: keep a keyed table, its change log and a summed mart.

Each contender has `initial`, `delta` and `snapshot`, which load one file durably, `undo`, which
takes the last load back, and `totals`, which the runner compares across contenders.
"""

import csv
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from deltalake.table import TableMerger
from pyarrow.dataset import Dataset
from workload import FIELDS, VALUES, read_csv

Totals = tuple[int, Decimal, Decimal, Decimal]
COLUMNS = ", ".join(FIELDS)
SAME_KEY = "a.doc = s.doc AND a.item = s.item"
DIFFERS = " OR ".join(f"(a.{v} IS DISTINCT FROM s.{v})" for v in VALUES)
TOTALS = """SELECT count(*) AS n, sum(quantity) AS quantity, sum(amount) AS amount,
    (SELECT sum(amount) FROM monthly WHERE plant < '1200') AS mart FROM orders"""


def by_month(rows: str, sign: str = "1") -> str:
    return f"""SELECT date_trunc('month', day)::DATE AS month, plant,
        sum({sign} * quantity) AS quantity, sum({sign} * amount) AS amount FROM {rows} GROUP BY ALL"""


def last_per_key(db: duckdb.DuckDBPyConnection, file: Path) -> None:
    db.sql(f"CREATE TEMP TABLE inbound AS FROM {read_csv(file)}")
    db.sql("""CREATE TEMP TABLE s AS FROM inbound
        WHERE rowid IN (SELECT max(rowid) FROM inbound GROUP BY doc, item)""")


class DuckDb:
    """Lean SQL by hand. It keeps no copy of the input and no change log of the first load."""

    def __init__(self, home: Path, snapshots: bool) -> None:
        self.file = home / "orders.duckdb"

    def connect(self) -> duckdb.DuckDBPyConnection:
        db = duckdb.connect(self.file)
        db.sql("SET enable_progress_bar = false")
        return db

    def initial(self, file: Path) -> None:
        with self.connect() as db:
            db.sql(f"CREATE TABLE orders AS SELECT {COLUMNS} FROM {read_csv(file)}")
            assert not db.sql("SELECT 1 FROM orders GROUP BY doc, item HAVING count(*) > 1").fetchall()
            db.sql(f"CREATE TABLE monthly AS {by_month('orders')}")
            db.sql("CREATE TABLE log AS SELECT 0 AS request, 1 AS sign, * FROM orders LIMIT 0")

    def delta(self, file: Path) -> None:
        with self.connect() as db:
            last_per_key(db, file)
            self.apply(db)

    def snapshot(self, file: Path) -> None:
        with self.connect() as db:
            db.sql(f"""CREATE TEMP TABLE s AS
                SELECT CASE WHEN s.doc IS NULL THEN 'D' END AS rocancel,
                    coalesce(s.doc, a.doc) AS doc, coalesce(s.item, a.item) AS item,
                    {", ".join(f"s.{v}" for v in VALUES)}
                FROM {read_csv(file)} s FULL JOIN orders a ON {SAME_KEY}
                WHERE s.doc IS NULL OR a.doc IS NULL OR {DIFFERS}""")
            self.apply(db)

    def apply(self, db: duckdb.DuckDBPyConnection) -> None:
        db.begin()
        db.sql(f"""CREATE TEMP TABLE old AS
            SELECT a.rowid AS place, a.* FROM orders a SEMI JOIN s ON {SAME_KEY}""")
        db.sql(f"""CREATE TEMP TABLE changes AS SELECT -1 AS sign, {COLUMNS} FROM old
            UNION ALL SELECT 1, {COLUMNS} FROM s WHERE rocancel IS NULL""")
        db.sql("DELETE FROM orders WHERE rowid IN (SELECT place FROM old)")
        db.sql(f"INSERT INTO orders SELECT {COLUMNS} FROM s WHERE rocancel IS NULL")
        db.sql("INSERT INTO log SELECT (SELECT coalesce(max(request), 0) + 1 FROM log), * FROM changes")
        self.add_to_mart(db, by_month("changes", "sign"))
        db.commit()

    def add_to_mart(self, db: duckdb.DuckDBPyConnection, sums: str) -> None:
        db.sql(f"""MERGE INTO monthly m USING ({sums}) c USING (month, plant)
            WHEN MATCHED THEN UPDATE SET quantity = m.quantity + c.quantity, amount = m.amount + c.amount
            WHEN NOT MATCHED THEN INSERT""")

    def undo(self) -> None:
        with self.connect() as db:
            db.begin()
            db.sql("CREATE TEMP TABLE s AS FROM log WHERE request = (SELECT max(request) FROM log)")
            db.sql(f"DELETE FROM orders a USING s WHERE {SAME_KEY}")
            db.sql(f"INSERT INTO orders SELECT {COLUMNS} FROM s WHERE sign = -1")
            db.sql("DELETE FROM log WHERE request = (SELECT max(request) FROM s)")
            self.add_to_mart(db, by_month("s", "-sign"))
            db.commit()

    def totals(self) -> Totals:
        with self.connect() as db:
            return db.sql(TOTALS).fetchall()[0]


class DeltaRs:
    """MERGE with the change data feed on; DuckDB parses the files and sums the feed for it."""

    def __init__(self, home: Path, snapshots: bool) -> None:
        self.orders, self.monthly = home / "orders", home / "monthly"

    def initial(self, file: Path) -> None:
        rows = duckdb.connect().sql(f"SELECT {COLUMNS} FROM {read_csv(file)}")
        write_deltalake(
            self.orders, rows.to_arrow_reader(), configuration={"delta.enableChangeDataFeed": "true"}
        )
        self.add_to_mart(DeltaTable(self.orders).to_pyarrow_dataset(), "1")

    def delta(self, file: Path) -> None:
        db = duckdb.connect()
        last_per_key(db, file)
        merge = self.merge(db.sql("FROM s").to_arrow_table())
        merge = merge.when_matched_delete("s.rocancel = 'D'").when_matched_update_all(
            except_cols=["rocancel"]
        )
        merge.when_not_matched_insert_all("s.rocancel IS NULL", except_cols=["rocancel"]).execute()
        self.feed_mart()

    def snapshot(self, file: Path) -> None:
        merge = self.merge(duckdb.connect().sql(f"SELECT {COLUMNS} FROM {read_csv(file)}").to_arrow_reader())
        merge = merge.when_matched_update_all(DIFFERS).when_not_matched_insert_all()
        merge.when_not_matched_by_source_delete().execute()
        self.feed_mart()

    def merge(self, rows: pa.Table | pa.RecordBatchReader) -> TableMerger:
        return DeltaTable(self.orders).merge(rows, SAME_KEY, source_alias="s", target_alias="a")

    def feed_mart(self) -> None:
        table = DeltaTable(self.orders)
        feed = pa.table(table.load_cdf(starting_version=table.version()).read_all())
        self.add_to_mart(feed, "CASE WHEN _change_type IN ('delete', 'update_preimage') THEN -1 ELSE 1 END")

    def add_to_mart(self, rows: pa.Table | Dataset, sign: str) -> None:
        db = duckdb.connect()
        db.register("changes", rows)
        write_deltalake(self.monthly, db.sql(by_month("changes", sign)).to_arrow_table(), mode="append")

    def undo(self) -> None:
        for path in (self.monthly, self.orders):
            table = DeltaTable(path)
            table.restore(table.version() - 1)

    def totals(self) -> Totals:
        db = duckdb.connect()
        db.register("orders", DeltaTable(self.orders).to_pyarrow_dataset())
        db.register("monthly", DeltaTable(self.monthly).to_pyarrow_dataset())
        return db.sql(TOTALS).fetchall()[0]


class Deltachain:
    """The product through its command line, with default settings; process start-up counts."""

    binary = "deltachain"

    def __init__(self, home: Path, snapshots: bool) -> None:
        self.home, self.files = home, 0
        model = "snapshot.yaml" if snapshots else "delta.yaml"
        shutil.copy(Path(__file__).parent / model, home / "deltachain.yaml")
        (home / "inbox").mkdir()

    def call(self, *words: str) -> str:
        command = [self.binary, "-C", str(self.home), *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)}: {done.stderr}")
        return done.stdout

    def deliver(self, file: Path) -> None:
        self.files += 1
        (self.home / "inbox" / f"{self.files:04}.csv").symlink_to(file)

    def initial(self, file: Path) -> None:
        self.deliver(file)
        self.call("run", "nightly")

    delta = snapshot = initial

    def undo(self) -> None:
        self.call("undo", "last")

    def totals(self) -> Totals:
        count, *sums = list(csv.reader(self.call("query", TOTALS, "--format", "csv").splitlines()))[1]
        quantity, amount, mart = map(Decimal, sums)
        return (int(count), quantity, amount, mart)
