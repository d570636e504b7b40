"""deltachain through its command line, with default settings. Process start-up counts."""

import csv
import json
import subprocess
from decimal import Decimal
from pathlib import Path
from typing import Any

from workload import Shape

Settings = dict[str, Any]
Totals = tuple[Decimal, ...]

TOTALS = """SELECT count(*) AS n, sum(quantity) AS quantity, sum(amount) AS amount,
    (SELECT sum(amount) FROM monthly WHERE plant < '1200') AS mart FROM orders"""
FIGURES = ["quantity", "amount"]
SUMS = {"quantity": "decimal(23,3)", "amount": "decimal(23,2)"}


def declared(fields: dict[str, str]) -> dict[str, str]:
    """DuckDB's types as deltachain's."""
    names = {"VARCHAR": "text", "BIGINT": "int"}
    return {name: names.get(kind, kind.lower()) for name, kind in fields.items()}


def nightly_project(shape: Shape, snapshots: bool = False) -> Settings:
    """Files into a keyed store, and its change log into a summed mart."""
    process = {"delta": "full"} if snapshots else {"delta": "AIMD", "record_mode": "rocancel"}
    steps = [{"load": "order_files"}, {"dtp": "orders_in"}, {"activate": "orders"}, {"dtp": "monthly_in"}]
    return {
        "sources": {"order_files": {"file": "inbox/*.csv", "fields": declared(shape.fields)} | process},
        "stores": {
            "orders": {
                "like": "order_files",
                "key": shape.key,
                "key_figures": FIGURES,
                "snapshot": snapshots,
            },
            "monthly": {
                "type": "datamart",
                "key": ["month", "plant"],
                "fields": {"month": "date", "plant": "text"} | SUMS,
            },
        },
        "dtps": {
            "orders_in": {"from": "order_files", "to": "orders"},
            "monthly_in": {
                "from": "orders",
                "to": "monthly",
                "transform": {"month": "date_trunc('month', day)"},
            },
        },
        "chains": {"nightly": {"steps": steps}},
    }


class Project:
    binary = "deltachain"

    def __init__(self, home: Path, settings: Settings) -> None:
        self.home, self.files = home, 0
        (home / "deltachain.yaml").write_text(json.dumps(settings, indent=2))

    def call(self, *words: str, under: tuple[str, ...] = ()) -> str:
        command = [*under, self.binary, "-C", str(self.home), *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)}: {done.stdout}{done.stderr}")
        return done.stdout

    def peak_mib(self, *words: str) -> int:
        """Runs a command under GNU time, since a child of this process would count its parent's memory."""
        report = self.home / "peak"
        self.call(*words, under=("time", "-f", "%M", "-o", str(report)))
        return int(report.read_text()) // 1024

    def deliver(self, file: Path, folder: str = "inbox") -> Path:
        self.files += 1
        link = self.home / folder / f"{self.files:04}.csv"
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(file)
        return link

    def totals(self, query: str = TOTALS) -> Totals:
        _, row = csv.reader(self.call("query", query, "--format", "csv").splitlines())
        return tuple(map(Decimal, row))


def mib_on_disk(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.rglob("*")) // 2**20
