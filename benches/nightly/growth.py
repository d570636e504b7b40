"""Times a year of nights, and a store ten times the size.

    python benches/nightly/growth.py --binary target/release/deltachain --rows 10000000 year size

It needs GNU time, for peak memory. `size` needs free disk space of 16 times the first file.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from product import Project, mib_on_disk, nightly_project
from race import timed
from workload import Workload

YEAR = 365
MONTH = 30


def night(project: Project, file: Path, seconds: list[float], chain: str = "nightly") -> int:
    """Loads a file and removes it from the inbox, as a real one would be. Gives the peak memory."""
    link = project.deliver(file)
    peak = timed(seconds, lambda: project.peak_mib("run", chain))
    link.unlink()
    return peak


def year(data: Workload, spread: str) -> None:
    settings = nightly_project(data.shape)
    settings["chains"]["tidy"] = {"steps": [{"cleanup": "all", "keep": "0s"}]}
    nights: list[float] = []
    queries: list[float] = []
    with tempfile.TemporaryDirectory() as home:
        project = Project(Path(home), settings)
        peak = night(project, data.initial(), [])
        fresh, rows = mib_on_disk(project.home), int(project.totals()[0])
        for number in range(1, YEAR + 1):
            file = data.night(spread, number)
            peak = max(peak, night(project, file, nights))
            timed(queries, project.totals)
            if number > 5:
                file.unlink()
        totals, uncleaned = project.totals(), mib_on_disk(project.home)
        peak = max(peak, project.peak_mib("run", "tidy"))
        assert project.totals() == totals
        print(f"{spread}: {rows} rows grow to {totals[0]}; at most {peak} MiB of memory")
        for name, seconds in [("night", nights), ("totals", queries)]:
            early, late = statistics.median(seconds[2:7]), statistics.mean(seconds[-MONTH:])
            print(
                f"  {name:7}{early:7.3f} s at night 5,{late:7.3f} s in the last {MONTH}: {late / early:.2f}x",
                end="",
            )
            print(f"; slowest {max(seconds):.3f} s")
        print(
            f"  on disk {fresh} MiB at first, {uncleaned} after the year, {mib_on_disk(project.home)} after cleanup"
        )


def size(data: Workload) -> None:
    for rows in [data.rows, data.rows * 10]:
        sized = Workload(rows, data.seed)
        first: list[float] = []
        nights: list[float] = []
        files = [sized.night("recent", number, scale=data.rows) for number in range(1, 6)]
        with tempfile.TemporaryDirectory() as home:
            project = Project(Path(home), nightly_project(data.shape))
            peaks = [
                night(project, sized.initial(), first),
                *(night(project, file, nights) for file in files),
            ]
        print(f"{rows:>11} rows: first load {first[0]:6.2f} s, {peaks[0]} MiB; ", end="")
        print(f"a night of the same size {statistics.median(nights):.3f} s, {max(peaks[1:])} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--spreads", default="recent,scattered")
    parser.add_argument("parts", nargs="+", choices=["year", "size"])
    args = parser.parse_args()
    Project.binary = str(args.binary.resolve())
    data = Workload(args.rows, args.seed)
    for spread in args.spreads.split(",") if "year" in args.parts else []:
        year(data, spread)
    if "size" in args.parts:
        size(data)


if __name__ == "__main__":
    main()
