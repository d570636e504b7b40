"""The benchmark's input: order items, one big extract and then a small delta file a night."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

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
CUSTOMERS = 200_000


def connect(file: Path | str = ":memory:") -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(file)
    db.sql("SET enable_progress_bar = false")
    return db


def read_csv(path: Path, fields: dict[str, str], options: str = "") -> str:
    """The DuckDB table expression for a generated file, whose first column is the record mode."""
    columns = {"rocancel": "VARCHAR"} | fields
    return f"read_csv('{path}', header = true, auto_detect = false, columns = {columns}{options})"


@dataclass(frozen=True)
class Shape:
    """A variant of the order items."""

    name: str = "items"
    key: tuple[str, ...] = ("doc", "item")
    # More fields, each with its type and an expression over the item's number `n` and its `version`.
    extra: dict[str, tuple[str, str]] = field(default_factory=dict)
    shuffled: bool = False

    @property
    def fields(self) -> dict[str, str]:
        return FIELDS | {name: kind for name, (kind, _) in self.extra.items()}

    @property
    def values(self) -> list[str]:
        return [name for name in self.fields if name not in self.key]


@dataclass(frozen=True)
class Workload:
    """Each file is generated when it is first asked for, and then kept."""

    rows: int
    seed: int
    shape: Shape = field(default_factory=Shape)

    def file(self, name: str, query: str) -> Path:
        folder = Path(tempfile.gettempdir()) / f"deltachain-bench-{self.rows}-{self.seed}"
        path = folder / f"{self.shape.name}-{name}.csv"
        if not path.exists():
            folder.mkdir(exist_ok=True)
            connect().sql(f"COPY ({query}) TO '{folder / 'unfinished'}' (FORMAT csv, HEADER)")
            (folder / "unfinished").rename(path)
        return path

    def items(self, picks: str) -> str:
        """Order items for `picks`, a query of (n, version): the item's number and which edit of it."""
        seed = self.seed
        extra = "".join(f"{value} AS {name}, " for name, (_, value) in self.shape.extra.items())
        return f"""
        SELECT lpad((n // 4 + 1)::VARCHAR, 10, '0') AS doc, (n % 4 + 1) * 10 AS item,
            DATE '2022-01-01' + (n // 4 * 4 * 1826 // {self.rows})::INT AS day,
            lpad((hash(n // 4, {seed}) % {CUSTOMERS})::VARCHAR, 10, '0') AS customer,
            'MAT-' || (hash(n, {seed}, 1) % 50000) AS material,
            (1000 + hash(n, {seed}, 2) % 40 * 10)::VARCHAR AS plant,
            ['open', 'picked', 'shipped', 'billed', 'paid'][1 + (hash(n, version, 3) % 5)::INT] AS status,
            ['EUR', 'USD', 'GBP', 'CHF'][1 + (hash(n // 4, 4) % 4)::INT] AS currency,
            ((hash(n, version, {seed}, 5) % 500000)::BIGINT * 0.001)::DECIMAL(13,3) AS quantity,
            ((hash(n, version, {seed}, 6) % 10000000)::BIGINT * 0.01)::DECIMAL(15,2) AS amount,
            TIMESTAMP '2026-01-01' + to_seconds(version * 86400 + (hash(n, 7) % 86400)::BIGINT) AS changed_at,
            CASE hash(n, version, 8) % 10 WHEN 0 THEN 'rush, call first' WHEN 1 THEN NULL
                ELSE 'ref ' || hex(hash(n, {seed}, 9) % 4000000000) END AS note,
            {extra} n, version
        FROM ({picks})"""

    def images(self, picks: str, mode: str = "NULL") -> str:
        """The rows of a file: the record mode, then the fields."""
        return f"SELECT {mode} AS rocancel, {', '.join(self.shape.fields)} FROM ({self.items(picks)})"

    def first_items(self) -> str:
        order = f"ORDER BY hash(range, {self.seed}, 13)" if self.shape.shuffled else ""
        return f"SELECT range AS n, 0 AS version FROM range({self.rows}) {order}"

    def initial(self) -> Path:
        return self.file("initial", self.images(self.first_items()))

    def second_items(self) -> str:
        """The whole table again, with 0.7% changed, 0.1% gone and 0.2% new."""
        lot = f"hash(range, {self.seed}, 10) % 1000"
        return f"""SELECT range AS n, ({lot} < 7)::INT AS version
            FROM range({self.rows + self.rows // 500}) WHERE {lot} != 999"""

    def snapshot(self) -> Path:
        return self.file("snapshot", self.images(self.second_items()))

    def night(self, spread: str, night: int, scale: int | None = None) -> Path:
        """1% of `scale` rows: 70% changes, 10% deletes, 20% new items; a key may come twice.

        `recent` edits the newest items, as many as 5% of `scale`; `scattered` edits any of them.
        """
        scale = scale or self.rows
        edits, new = scale * 8 // 1000, scale // 500
        top, span = self.rows + (night - 1) * new, {"recent": scale // 20, "scattered": self.rows}[spread]
        picks = f"""
            SELECT CASE WHEN range < {edits}
                THEN {top - 1} - (hash(range, {night}, {self.seed}, 11) % {span})::BIGINT
                ELSE {top} + range - {edits} END AS n,
                {night} * 2 + range % 2 AS version FROM range({edits + new})"""
        gone = f"n < {top} AND hash(n, version, 12) % 8 = 0"
        cells = ", ".join(
            name if name in self.shape.key else f"CASE WHEN {gone} THEN NULL ELSE {name} END AS {name}"
            for name in self.shape.fields
        )
        query = f"SELECT CASE WHEN {gone} THEN 'D' END AS rocancel, {cells} FROM ({self.items(picks)})"
        return self.file(f"{spread}-{scale}-{night}", query)
