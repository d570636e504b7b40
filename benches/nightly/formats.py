"""Times the load of one table from each file format, beside DuckDB copying it into a table.

    python formats.py --binary target/release/deltachain --rows 5000000

Both write to disk and sync. DuckDB is timed inside this process, deltachain through its command line.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from workload import FIELDS, generate, read_csv

FILES = ["clean.csv", "sap.csv", "lines.jsonl", "table.parquet"]
TOTALS = "SELECT count(*), sum(quantity), sum(amount), max(day), count(note) FROM {}"
TYPES = {"VARCHAR": "text", "BIGINT": "int"}


def german(number: str, decimals: int) -> str:
    """SQL that spells a number as SAP does for a German user: 1.234,50-."""
    digits = f"format('{{:,.{decimals}f}}', abs({number}))"
    return f"translate({digits}, ',.', '.,') || CASE WHEN {number} < 0 THEN '-' ELSE ' ' END"


def write_files(folder: Path, rows: int) -> None:
    generate(folder, rows, nights=0, seed=1)
    db = duckdb.connect()
    db.sql("SET enable_progress_bar = false")
    db.sql(f"""CREATE VIEW items AS SELECT * EXCLUDE (rocancel)
        REPLACE (CASE WHEN item = 40 THEN -amount ELSE amount END AS amount)
        FROM {read_csv(folder / "initial.csv")}""")
    sap = f"""SELECT * REPLACE (strftime(day, '%d.%m.%Y') AS day, {german("quantity", 3)} AS quantity,
        {german("amount", 2)} AS amount, strftime(changed_at, '%Y%m%d%H%M%S') AS changed_at) FROM items"""
    db.sql(f"COPY ({sap}) TO '{folder / 'sap.csv'}' (DELIMITER ';', NULLSTR ' ', NEW_LINE '\\r\\n')")
    for name, options in [("clean.csv", "csv"), ("lines.jsonl", "json"), ("table.parquet", "parquet")]:
        db.sql(f"COPY items TO '{folder / name}' (FORMAT {options})")
    for name in ["initial.csv", "snapshot.csv"]:
        (folder / name).unlink()


def time_deltachain(binary: Path, file: Path, home: Path) -> tuple[float, str]:
    fields = "".join(f"\n      {name}: {TYPES.get(kind, kind.lower())}" for name, kind in FIELDS.items())
    chain = "chains:\n  once:\n    steps:\n      - load: items\n"
    (home / "deltachain.yaml").write_text(
        f"sources:\n  items:\n    file: {file}\n    fields:{fields}\n{chain}"
    )
    start = time.perf_counter()
    subprocess.run([binary, "-C", home, "run", "once"], check=True, capture_output=True)
    seconds = time.perf_counter() - start
    query = [str(binary), "-C", str(home), "query", TOTALS.format("psa.items"), "--format", "csv"]
    return seconds, subprocess.check_output(query, text=True).splitlines()[1]


def time_duckdb(file: Path, home: Path) -> tuple[float, str]:
    with duckdb.connect(str(home / "peer.duckdb")) as db:
        db.sql("SET enable_progress_bar = false")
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
                results = {"deltachain": time_deltachain(args.binary.resolve(), data / name, Path(scratch))}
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
