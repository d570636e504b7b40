"""Times many kinds of job on deltachain and DuckDB in one run, and checks that they agree.

    pip install duckdb deltalake pyarrow
    python benches/nightly/wide.py --binary target/release/deltachain --rows 10000000 [JOB...]

It needs GNU time, for peak memory. DuckDB is timed inside this process.
"""

import argparse
import tempfile
from pathlib import Path

from jobs import JOBS
from product import Project
from race import Race
from workload import Workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; all by default")
    args = parser.parse_args()
    Project.binary = str(args.binary.resolve())

    for job in args.jobs or JOBS:
        with tempfile.TemporaryDirectory() as home:
            race = Race(Path(home))
            JOBS[job](race, Workload(args.rows, args.seed))
        for name, figure in race.figures.items():
            print(f"{f'{job}: {name}':44}{figure.line()}", flush=True)


if __name__ == "__main__":
    main()
