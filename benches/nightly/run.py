"""Times the nightly job on deltachain and its peers in one run, and checks that they agree.

    pip install duckdb deltalake pyarrow
    python benches/nightly/run.py --binary target/release/deltachain --rows 10000000

Peers are timed inside this process, without Python's start-up. Without --binary only they run.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from chart import draw
from contenders import Deltachain, DeltaRs, DuckDb
from product import Project, mib_on_disk
from workload import Workload

PEERS = {"duckdb": DuckDb, "delta-rs": DeltaRs}


def scenario(name: str, data: Workload, nights: int) -> list[tuple[str, str, tuple[Path, ...]]]:
    """Each action as (figure's name, contender's method, its arguments)."""
    first = [("initial", "initial", (data.initial(),))]
    if name == "snapshot":
        return [*first, ("snapshot", "snapshot", (data.snapshot(),))]
    deltas = [(f"delta-{name}", "delta", (data.night(name, n + 1),)) for n in range(nights)]
    return [*first, *deltas, ("undo", "undo", ())]


def measure(kinds: dict[str, type], name: str, data: Workload, nights: int, seconds: dict) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        systems = {}
        for system, kind in kinds.items():
            (Path(scratch) / system).mkdir()
            systems[system] = kind(Path(scratch) / system, data.shape, snapshots=name == "snapshot")
        for figure, method, arguments in scenario(name, data, nights):
            totals = {}
            for system, contender in systems.items():
                os.sync()
                start = time.perf_counter()
                getattr(contender, method)(*arguments)
                loaded = time.perf_counter()
                totals[system] = contender.totals()
                seconds[figure][system].append(loaded - start)
                seconds["query"][system].append(time.perf_counter() - loaded)
            if len(set(totals.values())) > 1:
                sys.exit(f"results differ after {figure}: {totals}")
        sizes = {system: mib_on_disk(Path(scratch) / system) for system in systems}
        print(f"MiB on disk after {name}: {sizes}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--nights", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--peers", default="duckdb,delta-rs")
    parser.add_argument("--scenarios", default="recent,scattered,snapshot")
    parser.add_argument("--json", action="store_true", help="print median seconds as JSON")
    parser.add_argument("--chart", type=Path, help="write the figures to this SVG file")
    args = parser.parse_args()

    data = Workload(args.rows, args.seed)
    kinds: dict[str, type] = {name: PEERS[name] for name in args.peers.split(",") if name}
    if args.binary:
        Project.binary = str(args.binary.resolve())
        kinds["deltachain"] = Deltachain

    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in args.scenarios.split(","):
        measure(kinds, name, data, args.nights, seconds)
    medians = {f: {s: statistics.median(t) for s, t in row.items()} for f, row in seconds.items()}
    if args.chart:
        args.chart.write_text(draw(medians))
    if args.json:
        print(json.dumps(medians))
        return
    for figure, row in medians.items():
        line = f"{figure:14}" + "".join(f"{system:>12} {t:7.3f} s" for system, t in row.items())
        if (ours := row.pop("deltachain", None)) and row:
            line += f"   {min(row.values()) / ours:5.2f}x the fastest peer"
        print(line)


if __name__ == "__main__":
    main()
