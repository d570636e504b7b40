"""The benchmark's input: order items, one big extract and then a small delta file a night."""

import tempfile
from pathlib import Path

import duckdb

KEY = ["doc", "item"]
FIELDS = {
    "doc": "VARCHAR",
    "item": "BIGINT",
    "day": "DATE",
    "customer": "VARCHAR",
    "material": "VARCHAR",
    "plant": "VARCHAR",
    "status": "VARCHAR",
    "currency": "VARCHAR",
    "quantity": "DECIMAL(13,3)",
    "amount": "DECIMAL(15,2)",
    "changed_at": "TIMESTAMP",
    "note": "VARCHAR",
}
VALUES = [name for name in FIELDS if name not in KEY]


def read_csv(path: Path) -> str:
    """The DuckDB table expression for one generated file."""
    columns = {"rocancel": "VARCHAR"} | FIELDS
    return f"read_csv('{path}', header = true, auto_detect = false, columns = {columns})"


def _items(rows: int, seed: int, picks: str) -> str:
    """Order items for `picks`, a query of (n, version): the item's number and which edit of it."""
    return f"""
        SELECT lpad((n // 4 + 1)::VARCHAR, 10, '0') AS doc, (n % 4 + 1) * 10 AS item,
            DATE '2022-01-01' + (n // 4 * 4 * 1826 // {rows})::INT AS day,
            lpad((hash(n // 4, {seed}) % 200000)::VARCHAR, 10, '0') AS customer,
            'MAT-' || (hash(n, {seed}, 1) % 50000) AS material,
            (1000 + hash(n, {seed}, 2) % 40 * 10)::VARCHAR AS plant,
            ['open', 'picked', 'shipped', 'billed', 'paid'][1 + (hash(n, version, 3) % 5)::INT] AS status,
            ['EUR', 'USD', 'GBP', 'CHF'][1 + (hash(n // 4, 4) % 4)::INT] AS currency,
            ((hash(n, version, {seed}, 5) % 500000)::BIGINT * 0.001)::DECIMAL(13,3) AS quantity,
            ((hash(n, version, {seed}, 6) % 10000000)::BIGINT * 0.01)::DECIMAL(15,2) AS amount,
            TIMESTAMP '2026-01-01' + to_seconds(version * 86400 + (hash(n, 7) % 86400)::BIGINT) AS changed_at,
            CASE hash(n, version, 8) % 10 WHEN 0 THEN 'rush, call first' WHEN 1 THEN NULL
                ELSE 'ref ' || hex(hash(n, {seed}, 9) % 4000000000) END AS note,
            n, version
        FROM ({picks})"""


def files(rows: int, nights: int, seed: int) -> Path:
    """The folder with the input, which is generated once and kept."""
    folder = Path(tempfile.gettempdir()) / f"deltachain-bench-{rows}-{nights}-{seed}"
    if not (folder / "complete").exists():
        generate(folder, rows, nights, seed)
        (folder / "complete").touch()
    return folder


def generate(folder: Path, rows: int, nights: int, seed: int) -> None:
    """Writes initial.csv, snapshot.csv, and recent_N.csv and uniform_N.csv for each night.

    A night holds 1% of `rows`: 70% changes, 10% deletes, 20% new items; a key may come twice.
    `recent` edits the newest 5% of the items, `uniform` any of them. snapshot.csv is the whole
    table again, with 0.7% changed, 0.1% gone and 0.2% new.
    """
    folder.mkdir(parents=True, exist_ok=True)
    db = duckdb.connect()
    db.sql("SET enable_progress_bar = false")
    columns = ", ".join(FIELDS)

    def write(name: str, query: str) -> None:
        db.sql(f"COPY ({query}) TO '{folder / name}' (HEADER)")

    def write_whole(name: str, picks: str) -> None:
        write(name, f"SELECT NULL AS rocancel, {columns} FROM ({_items(rows, seed, picks)})")

    write_whole("initial.csv", f"SELECT range AS n, 0 AS version FROM range({rows})")
    write_whole(
        "snapshot.csv",
        f"""SELECT range AS n, (hash(range, {seed}, 10) % 1000 < 7)::INT AS version
            FROM range({rows + rows // 500}) WHERE hash(range, {seed}, 10) % 1000 != 999""",
    )
    edits, new = rows * 8 // 1000, rows // 500
    for spread, span in {"recent": rows // 20, "uniform": rows}.items():
        for night in range(1, nights + 1):
            top = rows + (night - 1) * new
            picks = f"""
                SELECT CASE WHEN range < {edits}
                    THEN {top - 1} - (hash(range, {night}, {seed}, 11) % {span})::BIGINT
                    ELSE {top} + range - {edits} END AS n,
                    {night} * 2 + range % 2 AS version FROM range({edits + new})"""
            gone = f"n < {top} AND hash(n, version, 12) % 8 = 0"
            values = ", ".join(f"CASE WHEN {gone} THEN NULL ELSE {v} END AS {v}" for v in VALUES)
            write(
                f"{spread}_{night}.csv",
                f"""SELECT CASE WHEN {gone} THEN 'D' END AS rocancel, doc, item, {values}
                    FROM ({_items(rows, seed, picks)})""",
            )
