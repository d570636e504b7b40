"""The same nightly job on each system: keep a keyed table, its change log and a summed mart.

Each contender has `initial`, `delta` and `snapshot`, which load one file durably, `undo`, which
takes the last load back, and `totals`, which the runner compares across contenders.
"""

from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from deltalake.table import TableMerger
from product import TOTALS, Project, Totals, nightly_project
from pyarrow.dataset import Dataset
from workload import Shape, connect, read_csv


def by_month(rows: str, sign: str = "1") -> str:
    return f"""SELECT date_trunc('month', day)::DATE AS month, plant,
        sum({sign} * quantity) AS quantity, sum({sign} * amount) AS amount FROM {rows} GROUP BY ALL"""


class Peer:
    """The pieces of SQL that follow from the shape of the rows."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.key, self.columns = shape, ", ".join(shape.key), ", ".join(shape.fields)
        self.same_key = " AND ".join(f"a.{name} = s.{name}" for name in shape.key)
        self.differs = " OR ".join(f"(a.{name} IS DISTINCT FROM s.{name})" for name in shape.values)
        self.csv_options = ""

    def read(self, file: Path) -> str:
        return read_csv(file, self.shape.fields, self.csv_options)

    def last_per_key(self, db: duckdb.DuckDBPyConnection, file: Path) -> None:
        db.sql(f"CREATE TEMP TABLE inbound AS FROM {self.read(file)}")
        db.sql(f"""CREATE TEMP TABLE s AS FROM inbound
            WHERE rowid IN (SELECT max(rowid) FROM inbound GROUP BY {self.key})""")


class DuckDb(Peer):
    """Lean SQL by hand. It keeps no copy of the input and no change log of the first load."""

    def __init__(self, home: Path, shape: Shape, snapshots: bool = False) -> None:
        super().__init__(shape)
        self.file = home / "orders.duckdb"
        # A script to run after each file is read.
        self.keeps = ""

    def run(self, script: str) -> list[tuple]:
        with connect(self.file) as db:
            return db.execute(script).fetchall()

    def initial(self, file: Path) -> None:
        with connect(self.file) as db:
            db.sql(f"CREATE TABLE orders AS SELECT {self.columns} FROM {self.read(file)}")
            db.sql(self.keeps)
            assert not db.sql(f"SELECT 1 FROM orders GROUP BY {self.key} HAVING count(*) > 1").fetchall()
            db.sql(f"CREATE TABLE monthly AS {by_month('orders')}")
            db.sql("CREATE TABLE log AS SELECT 0 AS request, 1 AS sign, * FROM orders LIMIT 0")

    def delta(self, file: Path) -> None:
        with connect(self.file) as db:
            self.last_per_key(db, file)
            db.sql(self.keeps)
            self.apply(db)

    def snapshot(self, file: Path, replaced: str = "orders") -> None:
        cells = (
            f"coalesce(s.{name}, a.{name}) AS {name}" if name in self.shape.key else f"s.{name}"
            for name in self.shape.fields
        )
        key = self.shape.key[0]
        with connect(self.file) as db:
            db.sql(f"""CREATE TEMP TABLE s AS
                SELECT CASE WHEN s.{key} IS NULL THEN 'D' END AS rocancel, {", ".join(cells)}
                FROM {self.read(file)} s FULL JOIN {replaced} a ON {self.same_key}
                WHERE s.{key} IS NULL OR a.{key} IS NULL OR {self.differs}""")
            self.apply(db)

    def apply(self, db: duckdb.DuckDBPyConnection) -> None:
        db.begin()
        db.sql(f"""CREATE TEMP TABLE old AS
            SELECT a.rowid AS place, a.* FROM orders a SEMI JOIN s ON {self.same_key}""")
        db.sql(f"""CREATE TEMP TABLE changes AS SELECT -1 AS sign, {self.columns} FROM old
            UNION ALL SELECT 1, {self.columns} FROM s WHERE rocancel IS NULL""")
        db.sql("DELETE FROM orders WHERE rowid IN (SELECT place FROM old)")
        db.sql(f"INSERT INTO orders SELECT {self.columns} FROM s WHERE rocancel IS NULL")
        self.log_changes(db)
        db.commit()

    def log_changes(self, db: duckdb.DuckDBPyConnection) -> None:
        db.sql("INSERT INTO log SELECT (SELECT coalesce(max(request), 0) + 1 FROM log), * FROM changes")
        self.add_to_mart(db, by_month("changes", "sign"))

    def add_to_mart(self, db: duckdb.DuckDBPyConnection, sums: str) -> None:
        db.sql(f"""MERGE INTO monthly m USING ({sums}) c USING (month, plant)
            WHEN MATCHED THEN UPDATE SET quantity = m.quantity + c.quantity, amount = m.amount + c.amount
            WHEN NOT MATCHED THEN INSERT""")

    def undo(self) -> None:
        with connect(self.file) as db:
            db.begin()
            db.sql("CREATE TEMP TABLE s AS FROM log WHERE request = (SELECT max(request) FROM log)")
            db.sql(f"DELETE FROM orders a USING s WHERE {self.same_key}")
            db.sql(f"INSERT INTO orders SELECT {self.columns} FROM s WHERE sign = -1")
            db.sql("DELETE FROM log WHERE request = (SELECT max(request) FROM s)")
            self.add_to_mart(db, by_month("s", "-sign"))
            db.commit()

    def totals(self, query: str = TOTALS) -> Totals:
        return self.run(query)[0]


class DeltaRs(Peer):
    """MERGE with the change data feed on; DuckDB parses the files and sums the feed for it."""

    def __init__(self, home: Path, shape: Shape, snapshots: bool) -> None:
        super().__init__(shape)
        self.orders, self.monthly = home / "orders", home / "monthly"

    def initial(self, file: Path) -> None:
        rows = duckdb.connect().sql(f"SELECT {self.columns} FROM {self.read(file)}")
        write_deltalake(
            self.orders, rows.to_arrow_reader(), configuration={"delta.enableChangeDataFeed": "true"}
        )
        self.add_to_mart(DeltaTable(self.orders).to_pyarrow_dataset(), "1")

    def delta(self, file: Path) -> None:
        db = duckdb.connect()
        self.last_per_key(db, file)
        merge = self.merge(db.sql("FROM s").to_arrow_table())
        merge = merge.when_matched_delete("s.rocancel = 'D'").when_matched_update_all(
            except_cols=["rocancel"]
        )
        merge.when_not_matched_insert_all("s.rocancel IS NULL", except_cols=["rocancel"]).execute()
        self.feed_mart()

    def snapshot(self, file: Path) -> None:
        merge = self.merge(
            duckdb.connect().sql(f"SELECT {self.columns} FROM {self.read(file)}").to_arrow_reader()
        )
        merge = merge.when_matched_update_all(self.differs).when_not_matched_insert_all()
        merge.when_not_matched_by_source_delete().execute()
        self.feed_mart()

    def merge(self, rows: pa.Table | pa.RecordBatchReader) -> TableMerger:
        return DeltaTable(self.orders).merge(rows, self.same_key, source_alias="s", target_alias="a")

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


class Deltachain(Project):
    def __init__(self, home: Path, shape: Shape, snapshots: bool = False) -> None:
        super().__init__(home, nightly_project(shape, snapshots))

    def initial(self, file: Path) -> None:
        self.deliver(file)
        self.call("run", "nightly")

    delta = snapshot = initial

    def undo(self) -> None:
        self.call("undo", "last")
