"""Times the runner, the command line and the daemon, with the history on disk. Linux only.

python benches/chains.py BINARY [steps] [commands] [daemon] [load] [output]
"""

import json
import os
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

DATA = """
sources:
  files: {file: inbox/*.csv, delta: after, fields: {doc: int, plant: text, amount: int}}
stores:
  orders: {like: files, key: [doc], key_figures: [amount]}
  totals: {type: datamart, key: [plant], fields: {plant: text, amount: int}}
dtps:
  orders_in: {from: files, to: orders}
  totals_in: {from: orders, to: totals}
chains:
  nightly:
    steps: [load: files, dtp: orders_in, activate: orders, dtp: totals_in]
"""


class Project:
    def __init__(self, binary: str, home: Path, yaml: str) -> None:
        self.home, self.command = home, [binary, "-C", str(home)]
        (home / "inbox").mkdir(parents=True)
        (home / "deltachain.yaml").write_text(yaml)

    def call(self, *words: str) -> None:
        subprocess.run([*self.command, *words], stdout=subprocess.DEVNULL, check=True)

    def deliver(self, name: str, rows: int, night: int = 0) -> None:
        with (self.home / "inbox" / name).open("w") as file:
            file.write("doc,plant,amount\n")
            file.writelines(f"{row},P{row % 40},{row + night}\n" for row in range(rows))

    def ask(self, request: str) -> bytes:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.home / ".deltachain/daemon.sock"))
            connection.sendall(f"{request} HTTP/1.0\r\n\r\n".encode())
            head, body = connection.makefile("rb").read().split(b"\r\n\r\n", 1)
        assert b" 200 " in head, body
        return body

    def sql(self, query: str) -> list[tuple[int, ...]]:
        history = sqlite3.connect(self.home / ".deltachain/history.db", isolation_level=None)
        rows = history.execute(query).fetchall()
        history.close()
        return rows

    @contextmanager
    def daemon(self, *options: str) -> Iterator[int]:
        process = subprocess.Popen([*self.command, "daemon", *options], stderr=subprocess.DEVNULL)
        try:
            until((self.home / ".deltachain/daemon.sock").exists)
            yield process.pid
        finally:
            process.terminate()
            process.wait()


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def timed(work: Callable[..., object], *arguments: str) -> float:
    start = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - start) * 1000


def report(name: str, times: list[float]) -> None:
    median = statistics.median(times)
    print(f"{name}: median {median:.3f} ms, worst {max(times):.3f} ms of {len(times)}")


def memory(process: int, kind: str) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split(f"{kind}:")[1].split()[0]) / 1024


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rsplit(") ", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def steps(binary: str, home: Path) -> None:
    for count in (1000, 10_000):
        yaml = "chains:\n  line:\n    steps:\n" + "      - noop: true\n" * count
        project = Project(binary, home / str(count), yaml)
        times = [timed(project.call, "run", "line") / count for _ in range(3)]
        report(f"a step in a line of {count}", times)


def commands(binary: str, home: Path) -> None:
    project, nights = Project(binary, home, DATA), []
    for night in range(11):
        project.deliver(f"{night}.csv", 1000, night)
        nights.append(timed(project.call, "run", "nightly"))
    report("a night of 1,000 rows", nights)
    for command in ("validate", "status"):
        report(command, [timed(project.call, command) for _ in range(11)])


def resident(process: int) -> str:
    return (
        f"{memory(process, 'VmRSS'):.1f} MiB, {memory(process, 'RssAnon'):.1f} of them not the program's file"
    )


def daemon(binary: str, home: Path) -> None:
    due = datetime.now(UTC) + timedelta(seconds=4)
    chain = f'{{schedule: "{due.second} {due.minute} {due.hour} * * *", steps: [noop: true]}}'
    project = Project(binary, home, DATA + "".join(f"  c{n}: {chain}\n" for n in range(1000)))
    with project.daemon():
        until(lambda: project.sql("SELECT count(ended) FROM runs") == [(1000,)])
        took = datetime.now(UTC) - due.replace(microsecond=0)
    succeeded = "SELECT count(*), count(DISTINCT chain), sum(status = 'success') FROM runs"
    assert project.sql(succeeded) == [(1000, 1000, 1000)]
    print(f"1,000 chains ran once each, the last ending {took.total_seconds():.2f} s after the slot")

    columns = "chain, status, cause, date, params, created, started, ended, definition"
    project.sql(
        "WITH RECURSIVE copy (n) AS (SELECT 1 UNION SELECT n + 1 FROM copy WHERE n < 99) "
        f"INSERT INTO runs ({columns}) SELECT {columns} FROM copy, runs"
    )
    project.deliver("large.csv", 5_000_000)
    with project.daemon() as process:
        report("/status", [timed(project.ask, "GET /status") for _ in range(21)])
        before = cpu_seconds(process)
        time.sleep(10)
        share = (cpu_seconds(process) - before) * 10
        print(f"idle with 100,000 runs: {resident(process)}, {share:.1f}% of a core")
        project.ask("POST /run?chain=nightly")
        times = []
        while json.loads(project.ask("GET /show?run=last"))["ended"] is None:
            times.append(timed(project.ask, "GET /status"))
            time.sleep(0.05)
        report("/status during a night of 5 million rows", times)
        time.sleep(3)
        print(f"idle after that night: {resident(process)}")


def load(binary: str, home: Path) -> None:
    project, times = Project(binary, home, DATA), dict[str, list[float]]()
    project.deliver("large.csv", 10_000_000)
    with project.daemon():
        project.ask("POST /run?chain=nightly")
        # Each repair gets further than the one before, so that every step is met.
        for tenths in range(1, 100):
            time.sleep(tenths / 5)
            shown = json.loads(project.ask("GET /show?run=1"))
            running = [step["step"] for step in shown["steps"] if step["status"] == "running"]
            if not running:
                break
            times.setdefault(running[0], []).append(timed(project.ask, "POST /cancel?run=1"))
            if json.loads(project.ask("GET /show?run=1"))["status"] == "cancelled":
                project.ask("POST /repair?run=1")
    for step, measured in times.items():
        report(f"cancel in {step} of 10 million rows", measured)


def output(binary: str, home: Path) -> None:
    yaml = "chains: {loud: {steps: [command: yes | head -c 10000000000]}}"
    project = Project(binary, home, yaml)
    with project.daemon() as process:
        seconds = timed(project.call, "run", "loud") / 1000
        peak = memory(process, "VmHWM")
    size = (home / ".deltachain/logs/1/command_1.log").stat().st_size / 2**20
    print(f"10 GB of output: {seconds:.1f} s, a log of {size:.1f} MiB, peak memory {peak:.1f} MiB")


def main() -> None:
    benchmarks = {part.__name__: part for part in (steps, commands, daemon, load, output)}
    for name in sys.argv[2:] or benchmarks:
        with tempfile.TemporaryDirectory() as home:
            benchmarks[name](str(Path(sys.argv[1]).resolve()), Path(home))


if __name__ == "__main__":
    main()
