"""Times the load of one table from each file format, beside DuckDB copying it into a table.

    python formats.py --binary target/release/deltachain --rows 5000000

Both write to disk and sync. DuckDB is timed inside this process, deltachain through its command line.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from product import Project, declared
from workload import FIELDS, Workload, connect

FILES = ["clean.csv", "sap.csv", "lines.jsonl", "table.parquet"]
TOTALS = "SELECT count(*), sum(quantity), sum(amount), max(day), count(note) FROM {}"


def german(number: str, decimals: int) -> str:
    """SQL that spells a number as SAP does for a German user: 1.234,50-."""
    digits = f"format('{{:,.{decimals}f}}', abs({number}))"
    return f"translate({digits}, ',.', '.,') || CASE WHEN {number} < 0 THEN '-' ELSE ' ' END"


def write_files(folder: Path, rows: int) -> None:
    folder.mkdir(exist_ok=True)
    db, data = connect(), Workload(rows, seed=1)
    db.sql(f"""CREATE VIEW items AS SELECT * EXCLUDE (rocancel)
        REPLACE (CASE WHEN item = 40 THEN -amount ELSE amount END AS amount)
        FROM ({data.images(data.first_items())})""")
    sap = f"""SELECT * REPLACE (strftime(day, '%d.%m.%Y') AS day, {german("quantity", 3)} AS quantity,
        {german("amount", 2)} AS amount, strftime(changed_at, '%Y%m%d%H%M%S') AS changed_at) FROM items"""
    db.sql(f"COPY ({sap}) TO '{folder / 'sap.csv'}' (DELIMITER ';', NULLSTR ' ', NEW_LINE '\\r\\n')")
    for name, options in [("clean.csv", "csv"), ("lines.jsonl", "json"), ("table.parquet", "parquet")]:
        db.sql(f"COPY items TO '{folder / name}' (FORMAT {options})")


def time_deltachain(file: Path, home: Path) -> tuple[float, str]:
    source = {"file": str(file), "fields": declared(FIELDS)}
    project = Project(
        home, {"sources": {"items": source}, "chains": {"once": {"steps": [{"load": "items"}]}}}
    )
    start = time.perf_counter()
    project.call("run", "once")
    seconds = time.perf_counter() - start
    return seconds, project.call("query", TOTALS.format("psa.items"), "--format", "csv").splitlines()[1]


def time_duckdb(file: Path, home: Path) -> tuple[float, str]:
    with connect(home / "peer.duckdb") as db:
        db.sql(f"CREATE TABLE items ({', '.join(f'{name} {kind}' for name, kind in FIELDS.items())})")
        start = time.perf_counter()
        db.sql(f"COPY items FROM '{file}'")
        seconds = time.perf_counter() - start
        return seconds, ",".join(map(str, db.sql(TOTALS.format("items")).fetchall()[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    Project.binary = str(args.binary.resolve())

    data = Path(tempfile.gettempdir()) / f"deltachain-formats-{args.rows}"
    if not (data / "complete").exists():
        write_files(data, args.rows)
        (data / "complete").touch()
    totals = set()
    for name in FILES:
        seconds: dict[str, list[float]] = {}
        for _ in range(args.repeats):
            with tempfile.TemporaryDirectory() as scratch:
                os.sync()
                results = {"deltachain": time_deltachain(data / name, Path(scratch))}
                # DuckDB has no option for trailing minus signs.
                if name != "sap.csv":
                    results["duckdb"] = time_duckdb(data / name, Path(scratch))
            for system, (taken, total) in results.items():
                seconds.setdefault(system, []).append(taken)
                totals.add(total)
        if len(totals) > 1:
            sys.exit(f"results differ after {name}: {totals}")
        times = "".join(f"{system:>12} {statistics.median(t):7.3f} s" for system, t in seconds.items())
        print(f"{name:14}{(data / name).stat().st_size / 1e6:6.0f} MB{times}")


if __name__ == "__main__":
    main()
