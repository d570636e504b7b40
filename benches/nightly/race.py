"""One job on deltachain and on DuckDB, stage by stage, with the results compared."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from contenders import DuckDb
from product import TOTALS, Project, Settings
from workload import Shape

T = TypeVar("T")


@dataclass
class Figure:
    ours: list[float] = field(default_factory=list)
    duckdb: list[float] = field(default_factory=list)
    peak_mib: int = 0

    def line(self) -> str:
        ours = statistics.median(self.ours)
        line = f"{ours:8.3f} s {self.peak_mib:5} MiB"
        if self.duckdb:
            peer = statistics.median(self.duckdb)
            line += f"   DuckDB {peer:7.3f} s {peer / ours:6.2f}x"
        return line


def timed(seconds: list[float], work: Callable[[], T]) -> T:
    os.sync()
    start = time.perf_counter()
    result = work()
    seconds.append(time.perf_counter() - start)
    return result


class Race:
    def __init__(self, home: Path) -> None:
        self.home, self.totals = home, TOTALS
        self.figures: dict[str, Figure] = {}

    def start(self, settings: Settings, shape: Shape) -> DuckDb:
        self.project, self.duckdb = Project(self.home, settings), DuckDb(self.home, shape)
        return self.duckdb

    def stage(self, name: str | None, command: list[str], peer: Callable[[], object] | str | None) -> None:
        """Runs deltachain's command and DuckDB's function or script. A stage with no name only prepares."""
        figure = self.figures.setdefault(name, Figure()) if name else Figure()
        figure.peak_mib = max(figure.peak_mib, timed(figure.ours, lambda: self.project.peak_mib(*command)))
        if peer is not None:
            timed(figure.duckdb, (lambda: self.duckdb.run(peer)) if isinstance(peer, str) else peer)
            if name:
                self.compare(self.totals)

    def load(self, name: str | None, file: Path, peer: Callable[[Path], object]) -> None:
        self.project.deliver(file)
        self.stage(name, ["run", "nightly"], lambda: peer(file))

    def compare(self, query: str) -> None:
        ours, theirs = self.project.totals(query), self.duckdb.totals(query)
        if ours != theirs:
            sys.exit(f"results differ: {ours} here, {theirs} in DuckDB, for {query}")
