"""Times `delete-request` on the oldest of five nights against a night's cost, and takes peak memory.

python benches/nightly/corrections.py --binary target/release/deltachain --rows 10000000
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from contenders import Deltachain
from workload import files

NIGHTS = 5


def timed(project: Deltachain, *words: str) -> tuple[float, int]:
    """Seconds and peak MiB of one command."""
    os.sync()
    start = time.perf_counter()
    command = [project.binary, "-C", str(project.home), *words]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss // 1024


def night(project: Deltachain, file: Path) -> tuple[float, int]:
    project.deliver(file)
    return timed(project, "run", "nightly")


def show(name: str, figures: list[tuple[float, int]]) -> None:
    seconds, peaks = zip(*figures, strict=True)
    print(f"{name:28}{statistics.median(seconds):7.3f} s {max(peaks):6} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    Deltachain.binary = str(args.binary.resolve())
    data = files(args.rows, NIGHTS, args.seed)

    for spread in ("recent", "uniform", "snapshot"):
        with tempfile.TemporaryDirectory() as home:
            project = Deltachain(Path(home), snapshots=spread == "snapshot")
            show("first load", [night(project, data / "initial.csv")])
            if spread == "snapshot":
                show("snapshot", [night(project, data / "snapshot.csv")])
                continue
            show(f"night, {spread}", [night(project, data / f"{spread}_{n + 1}.csv") for n in range(NIGHTS)])

            # The next run fetches the deleted request again, so the totals must come back.
            totals, deletions = project.totals(), []
            requests = json.loads(project.call("requests", "orders", "--json"))
            oldest = requests[1]["id"]
            for _ in range(3):
                deletions.append(timed(project, "delete-request", str(oldest)))
                deleted = project.totals()
                project.call("run", "nightly")
                if deleted == totals or project.totals() != totals:
                    sys.exit("the request did not go and come back")
                oldest = json.loads(project.call("requests", "orders", "--json"))[-1]["id"]
            show(f"delete-request, {spread}", deletions)


if __name__ == "__main__":
    main()
