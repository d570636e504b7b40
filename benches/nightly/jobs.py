"""The jobs of the wide benchmark. Each does the same work on both sides, as far as DuckDB can."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from contenders import DuckDb, by_month
from product import FIGURES, SUMS, Settings, declared, nightly_project
from race import Race
from workload import CUSTOMERS, FIELDS, Shape, Workload, connect, read_csv

NIGHTS = range(1, 4)
LAST_CHANGES = "(FROM log WHERE request = (SELECT max(request) FROM log))"
ORDER_TOTALS = "SELECT count(*), sum(quantity), sum(amount) FROM orders"

UUID = "regexp_replace(md5(n::VARCHAR), '(.{8})(.{4})(.{4})(.{4})', '\\1-\\2-\\3-\\4-')"
WORDS = "repeat(md5((n * 3 + version)::VARCHAR) || ' is part of a long description. ', 8)"
KINDS = [
    ("BIGINT", "(hash(n, version, {}) % 100000)::BIGINT"),
    ("VARCHAR", "'C' || hash(n, {}) % 30"),
    ("DECIMAL(15,2)", "((hash(n, {}) % 1000000)::BIGINT * 0.01)::DECIMAL(15,2)"),
    ("DATE", "DATE '2024-01-01' + (hash(n, {}) % 1000)::INT"),
]
COLUMNS = {f"c{n}": (KINDS[n % 4][0], KINDS[n % 4][1].format(n)) for n in range(len(FIELDS), 200)}
TEXTS = {"description": ("VARCHAR", WORDS), "remarks": ("VARCHAR", f"upper({WORDS})")}


def nightly(race: Race, data: Workload, shape: Shape, fraction: int = 1) -> None:
    """The nightly job on rows of another shape. Wide rows are fewer, for a file of about the same size."""
    data = replace(data, shape=shape, rows=data.rows // fraction)
    duckdb = race.start(nightly_project(shape), shape)
    race.load("first load", data.initial(), duckdb.initial)
    for night in NIGHTS:
        race.load("night", data.night("scattered", night), duckdb.delta)


def before_after(race: Race, data: Workload) -> None:
    """An ABR source into a store that sums its key figures."""
    settings = nightly_project(data.shape)
    settings["sources"]["order_files"] |= {"delta": "ABR", "key_figures": FIGURES}
    settings["dtps"]["orders_in"]["update"] = dict.fromkeys(FIGURES, "sum")
    duckdb = race.start(settings, data.shape)
    race.load("first load", data.initial(), duckdb.initial)
    for night in NIGHTS:
        picks = f"""SELECT range // 2 AS n, range % 2 AS version FROM range({2 * data.rows})
            WHERE hash(range // 2, {data.seed}, 14) % 200 = {night}"""
        signed = ", ".join(f"if(rocancel = 'X', -{name}, {name}) AS {name}" for name in FIGURES)
        images = data.images(picks, "if(version = 0, 'X', NULL)")
        file = data.file(f"abr-{night}", f"SELECT * REPLACE ({signed}) FROM ({images})")
        race.load("night", file, partial(sum_images, duckdb))


def sum_images(duckdb: DuckDb, file: Path) -> None:
    values = duckdb.shape.values
    folded = (f"sum({v}) AS {v}" if v in FIGURES else f"arg_max_null({v}, rowid) AS {v}" for v in values)
    merged = {v: f"a.{v} + s.{v}" if v in FIGURES else f"s.{v}" for v in values}
    after = ", ".join(merged.get(name, f"s.{name}") for name in duckdb.shape.fields)
    with connect(duckdb.file) as db:
        db.sql(f"""BEGIN; CREATE TEMP TABLE inbound AS FROM {duckdb.read(file)};
            CREATE TEMP TABLE s AS SELECT {duckdb.key}, {", ".join(folded)} FROM inbound GROUP BY ALL;
            CREATE TEMP TABLE old AS SELECT a.rowid AS place, a.* FROM orders a SEMI JOIN s ON {duckdb.same_key};
            CREATE TEMP TABLE changes AS SELECT -1 AS sign, {duckdb.columns} FROM old
                UNION ALL SELECT 1, {after} FROM s JOIN old a ON {duckdb.same_key};
            DELETE FROM orders WHERE rowid IN (SELECT place FROM old);
            INSERT INTO orders SELECT {duckdb.columns} FROM changes WHERE sign = 1""")
        duckdb.log_changes(db)
        db.commit()


def add_up(table: str, key: str, rows: str, sign: str = "1", first: bool = False) -> str:
    """DuckDB's script that sums `rows` into a table and, after its first load, logs the differences."""
    sums = f"""SELECT {key}, sum({sign} * quantity) AS quantity, sum({sign} * amount) AS amount,
        sum({sign}) AS n FROM {rows} GROUP BY ALL"""
    if first:
        return f"CREATE TABLE {table} AS {sums}; CREATE TABLE {table}_log AS FROM {table} LIMIT 0"
    return f"""BEGIN; CREATE TEMP TABLE c AS {sums}; INSERT INTO {table}_log FROM c;
        MERGE INTO {table} m USING c USING ({key})
        WHEN MATCHED AND m.n + c.n = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET quantity = m.quantity + c.quantity, amount = m.amount + c.amount, n = m.n + c.n
        WHEN NOT MATCHED THEN INSERT; COMMIT"""


def additive(race: Race, data: Workload) -> None:
    """Differences into a store with a row for each material and currency: 200,000 rows."""
    key = ["material", "currency"]
    settings = nightly_project(data.shape)
    fields = declared({name: FIELDS[name] for name in key}) | SUMS
    settings["sources"]["order_files"] |= {"delta": "ADD", "fields": fields}
    settings["stores"] = {"orders": {"like": "order_files", "key": key, "key_figures": FIGURES}}
    settings["dtps"] = {
        "orders_in": settings["dtps"]["orders_in"] | {"update": dict.fromkeys(FIGURES, "sum")}
    }
    settings["chains"]["nightly"]["steps"].pop()
    duckdb, race.totals = race.start(settings, data.shape), ORDER_TOTALS

    def add(file: Path, first: bool = False) -> None:
        duckdb.run(add_up("orders", ", ".join(key), duckdb.read(file), first=first))

    race.load("first load", data.initial(), partial(add, first=True))
    for night in NIGHTS:
        picks = f"SELECT range * 100 + {night} AS n, {night} AS version FROM range({data.rows // 100})"
        race.load("night", data.file(f"additive-{night}", data.images(picks, "'A'")), add)


def onward(shape: Shape, store: Settings, dtp: Settings) -> Settings:
    """The nightly project, and a chain `onward` from its orders into the store `target`."""
    settings = nightly_project(shape)
    settings["stores"]["target"] = store
    settings["dtps"]["target_in"] = {"from": "orders", "to": "target"} | dtp
    activation = [] if store.get("type") == "datamart" else [{"activate": "target"}]
    settings["chains"]["onward"] = {"steps": [{"dtp": "target_in"}, *activation]}
    return settings


def large_mart(race: Race, data: Workload) -> None:
    """The orders summed by customer and status: a million groups."""
    fields = {"customer": "text", "status": "text"} | SUMS
    mart = {"type": "datamart", "key": ["customer", "status"], "fields": fields}
    duckdb = race.start(onward(data.shape, mart, {}), data.shape)
    race.totals = ORDER_TOTALS.replace("orders", "target")
    race.load(None, data.initial(), duckdb.initial)
    race.stage("first load", ["run", "onward"], add_up("target", "customer, status", "orders", first=True))
    for night in NIGHTS:
        race.load(None, data.night("scattered", night), duckdb.delta)
        race.stage("night", ["run", "onward"], add_up("target", "customer, status", LAST_CHANGES, "sign"))


def lookup(race: Race, data: Workload) -> None:
    """The orders into a second keyed store, through expressions and a lookup, whose rows then change."""
    transform = {
        "region": "c.region",
        "month": "date_trunc('month', day)",
        "label": "upper(status) || '/' || plant",
        "net": "CASE WHEN currency = 'EUR' THEN amount ELSE round(amount * 0.92, 2) END",
    }
    fields = {"doc": "text", "item": "int", "region": "text", "month": "date", "label": "text"}
    store = {"key": data.shape.key, "key_figures": ["net"], "fields": fields | {"net": "decimal(15,2)"}}
    dtp = {"lookup": {"c": {"store": "customers", "on": {"customer": "customer"}}}, "transform": transform}
    settings, regions = onward(data.shape, store, dtp), {"customer": "VARCHAR", "region": "VARCHAR"}
    settings["sources"]["regions"] = {"file": "regions/*.csv", "delta": "after", "fields": declared(regions)}
    settings["stores"]["customers"] = {"like": "regions", "key": ["customer"]}
    settings["dtps"]["customers_in"] = {"from": "regions", "to": "customers"}
    settings["chains"]["onward"]["steps"].insert(0, {"update": "customers"})
    duckdb = race.start(settings, data.shape)
    race.totals = """SELECT count(*), sum(net), sum(CASE WHEN region < 'R3' THEN net END),
        count(DISTINCT label), count(DISTINCT month) FROM target"""

    def deliver_regions(move: int) -> str:
        """All customers or, for a move, 1% of them."""
        query = f"""SELECT NULL AS rocancel, lpad(range::VARCHAR, 10, '0') AS customer,
            'R' || (range + {move}) % 9 AS region FROM range({CUSTOMERS})
            WHERE {move} IN (0, hash(range, {data.seed}) % 100)"""
        file = data.file(f"regions-{move}", query)
        race.project.deliver(file, "regions")
        return f"(SELECT customer, region FROM {read_csv(file, regions)})"

    def computed(rows: str) -> str:
        cells = ", ".join(f"{value} AS {name}" for name, value in transform.items())
        return f"""SELECT * REPLACE (month::DATE AS month, net::DECIMAL(15,2) AS net)
            FROM (SELECT doc, item, {cells} FROM {rows} LEFT JOIN customers c USING (customer))"""

    def replace_rows(gone: str, rows: str) -> str:
        return f"""CREATE TEMP TABLE s AS {computed(rows)};
            CREATE TEMP TABLE old AS SELECT a.rowid AS place, a.* FROM target a SEMI JOIN {gone} s ON {duckdb.same_key};
            DELETE FROM target WHERE rowid IN (SELECT place FROM old); INSERT INTO target FROM s;
            INSERT INTO target_log SELECT -1, * EXCLUDE (place) FROM old UNION ALL SELECT 1, * FROM s"""

    race.load(None, data.initial(), duckdb.initial)
    first = f"""CREATE TABLE customers AS FROM {deliver_regions(0)}; CREATE TABLE target AS {computed("orders")};
        CREATE TABLE target_log AS SELECT 1 AS sign, * FROM target LIMIT 0"""
    race.stage("first load", ["run", "onward"], first)
    for night in NIGHTS:
        race.load(None, data.night("scattered", night), duckdb.delta)
        script = replace_rows(LAST_CHANGES, f"(FROM {LAST_CHANGES} WHERE sign = 1)")
        race.stage("night", ["run", "onward"], f"BEGIN; {script}; COMMIT")
    for move in NIGHTS:
        script = f"""BEGIN; CREATE TEMP TABLE moved AS FROM {deliver_regions(move)};
            UPDATE customers c SET region = m.region FROM moved m WHERE c.customer = m.customer;
            {replace_rows("s", "(FROM orders SEMI JOIN moved USING (customer))")}; COMMIT"""
        race.stage("1% of the looked-up rows change", ["run", "onward"], script)


def bad_rows(race: Race, data: Workload) -> None:
    """One row in a hundred has a quantity that is no number. DuckDB keeps them in its rejects table."""
    settings = nightly_project(data.shape)
    settings["dtps"]["orders_in"] |= {"errors": "stack_green", "max_errors": data.rows}
    duckdb = race.start(settings, data.shape)
    duckdb.csv_options = ", store_rejects = true"
    duckdb.keeps = (
        "CREATE TABLE IF NOT EXISTS stack AS FROM reject_errors LIMIT 0; INSERT INTO stack FROM reject_errors"
    )

    def spoiled(name: str, picks: str) -> Path:
        quantity = f"if(hash(doc, item, {data.seed}) % 100 = 0, 'n/a', quantity::VARCHAR) AS quantity"
        return data.file(f"spoiled-{name}", f"SELECT * REPLACE ({quantity}) FROM ({data.images(picks)})")

    race.load("first load", spoiled("initial", data.first_items()), duckdb.initial)
    for night in NIGHTS:
        picks = f"SELECT range * 100 + {night} AS n, {night} AS version FROM range({data.rows // 100})"
        race.load("night", spoiled(str(night), picks), duckdb.delta)


def one_month(race: Race, data: Workload) -> None:
    """Load, delete, load: the newest of 60 months comes again, with 1% of its rows changed."""
    month = "day BETWEEN '2026-12-01' AND '2026-12-31'"
    settings = nightly_project(data.shape)
    settings["stores"]["orders"]["partition"] = "month(day)"
    deletion = {"delete": "orders", "filter": {"day": {"from": "2026-12-01", "to": "2026-12-31"}}}
    load, *rest = settings["chains"]["nightly"]["steps"]
    settings["chains"]["month"] = {"steps": [load, deletion, *rest]}
    duckdb = race.start(settings, data.shape)
    race.load("first load, by month", data.initial(), duckdb.initial)
    for night in NIGHTS:
        picks = f"""SELECT range AS n, (hash(range, {data.seed}) % 100 = {night})::INT AS version
            FROM range({data.rows * 59 // 60 - 40_000}, {data.rows})"""
        file = data.file(f"month-{night}", f"FROM ({data.images(picks)}) WHERE {month}")
        race.project.deliver(file)
        race.stage(
            "a month", ["run", "month"], partial(duckdb.snapshot, file, f"(FROM orders WHERE {month})")
        )


def upkeep(race: Race, data: Workload) -> None:
    """A lookup by key, and taking data back, after three scattered nights."""
    duckdb = race.start(nightly_project(data.shape), data.shape)
    nights = [data.night("scattered", night) for night in NIGHTS]
    race.load(None, data.initial(), duckdb.initial)
    for file in nights:
        race.load(None, file, duckdb.delta)
    for doc in range(1, data.rows // 4, data.rows // 36):
        query = f"SELECT * FROM orders WHERE doc = '{doc:010}' AND item = 20"
        race.stage("a row by its key", ["query", query], query)
        race.compare(f"SELECT count(*), coalesce(sum(amount), 0) FROM ({query})")

    for _ in NIGHTS:
        race.stage(
            "rebuild the mart",
            ["rebuild", "monthly"],
            f"CREATE OR REPLACE TABLE monthly AS {by_month('orders')}",
        )

    def reload() -> None:
        duckdb.run("DROP TABLE orders; DROP TABLE monthly; DROP TABLE log")
        duckdb.initial(data.initial())
        for file in nights:
            duckdb.delta(file)

    race.stage("rebuild the store", ["rebuild", "orders"], reload)
    race.totals = ORDER_TOTALS
    requests = json.loads(race.project.call("requests", "orders", "--json"))
    *_, oldest, _, newest = (str(request["id"]) for request in requests if request["status"] == "green")
    race.stage("delete-request, the last night", ["delete-request", newest], duckdb.undo)
    race.stage("delete-request, an earlier night", ["delete-request", oldest], None)


def small_files(race: Race, data: Workload) -> None:
    """A first load from 1,000 files of 100 rows."""
    data = replace(data, rows=100_000)
    duckdb = race.start(nightly_project(data.shape), data.shape)
    header, *lines = data.initial().read_text().splitlines(keepends=True)
    (race.home / "inbox").mkdir()
    for start in range(0, len(lines), 100):
        (race.home / "inbox" / f"{start:06}.csv").write_text("".join([header, *lines[start : start + 100]]))
    race.stage("1,000 files", ["run", "nightly"], partial(duckdb.initial, race.home / "inbox" / "*.csv"))


def small(race: Race, data: Workload) -> None:
    """The nightly chain on 1,000 rows, in a project of 20 stores."""
    data, settings = replace(data, rows=1000), nightly_project(data.shape)
    for n in range(9):
        settings["stores"] |= {f"{name}{n}": settings["stores"][name] for name in ["orders", "monthly"]}
        settings["dtps"][f"orders_in{n}"] = {"from": "order_files", "to": f"orders{n}"}
        settings["dtps"][f"monthly_in{n}"] = settings["dtps"]["monthly_in"] | {
            "from": f"orders{n}",
            "to": f"monthly{n}",
        }
    duckdb = race.start(settings, data.shape)
    race.load("first load of 1,000 rows", data.initial(), duckdb.initial)
    for night in range(1, 10):
        picks = f"SELECT range AS n, {night} AS version FROM range(1000)"
        race.load("night of 1,000 rows", data.file(f"all-{night}", data.images(picks)), duckdb.delta)
        race.stage("validate", ["validate"], None)
        race.stage("status", ["status"], None)


JOBS: dict[str, Callable[[Race, Workload], None]] = {
    "uuid": partial(nightly, shape=Shape("uuid", ("id",), {"id": ("VARCHAR", UUID)})),
    "integer": partial(nightly, shape=Shape("integer", ("id",), {"id": ("BIGINT", "n")})),
    "shuffled": partial(nightly, shape=Shape("shuffled", shuffled=True)),
    "columns": partial(nightly, shape=Shape("columns", extra=COLUMNS), fraction=10),
    "texts": partial(nightly, shape=Shape("texts", extra=TEXTS), fraction=10),
    "abr": before_after,
    "additive": additive,
    "lookup": lookup,
    "mart": large_mart,
    "bad-rows": bad_rows,
    "month": one_month,
    "upkeep": upkeep,
    "files": small_files,
    "small": small,
}
