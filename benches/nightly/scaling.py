"""Times one executor against two and against none, and counts a night's requests to S3.

    .ci/s3 python benches/nightly/scaling.py --binary target/release/deltachain --rows 10000000 times traffic

The binary needs the `cluster` feature. Each executor is held to a core of its own.
"""

import argparse
import contextlib
import os
import socket
import statistics
import subprocess
import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from product import Project, Settings, Totals, nightly_project
from race import timed
from workload import Shape, Workload

TIMES = 5
QUERY = "SELECT count(*), sum(amount), sum(quantity) FROM orders WHERE status <> 'open'"


@contextlib.contextmanager
def cluster(executors: int) -> Iterator[Settings]:
    """Gives the setting for it. With no executors, the work stays embedded."""
    if not executors:
        yield {}
        return
    with contextlib.ExitStack() as running:

        def start(words: list[str], ready: str) -> str:
            part = running.enter_context(
                subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            )
            running.callback(part.terminate)
            assert part.stderr
            line = next(line for line in map(bytes.decode, part.stderr) if ready in line)
            threading.Thread(target=part.stderr.read, daemon=True).start()
            return line

        address = start([Project.binary, "cluster", "scheduler"], "scheduler ready").split("=")[-1].strip()
        for core in range(executors):
            words = [
                "taskset",
                "-c",
                str(core),
                Project.binary,
                "cluster",
                "executor",
                "--scheduler",
                address,
            ]
            start(words, "executor ready")
        yield {"cluster": {"scheduler": address}}


def on_s3() -> Settings:
    return {"storage": {"url": f"s3://{os.environ['TEST_S3_BUCKET']}/{uuid.uuid4()}"}}


def staged(shape: Shape, more: Settings) -> Settings:
    """The nightly job, with a chain for each stage."""
    settings = nightly_project(shape)
    steps = settings["chains"]["nightly"]["steps"]
    settings["chains"] |= {
        "fetch": {"steps": steps[:2]},
        "activate": {"steps": steps[2:3]},
        "mart": {"steps": steps[3:]},
    }
    return settings | more


def median_of(project: Project, chain: str) -> float:
    seconds: list[float] = []
    for attempt in range(TIMES):
        if attempt:
            project.call("undo", "last")
        timed(seconds, lambda: project.call("run", chain))
    return statistics.median(seconds)


def jobs(data: Workload, settings: Callable[[], Settings]) -> tuple[dict[str, float], list[Totals]]:
    """The seconds of each job, and what they came to."""
    changed = data.file("changed", data.images(f"SELECT range AS n, 1 AS version FROM range({data.rows})"))
    shuffled = Workload(data.rows, data.seed, Shape("shuffled", shuffled=True)).initial()
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as two:
        project, other = (Project(Path(home), staged(data.shape, settings())) for home in [one, two])
        taken = {"activate a first load": activation(project, data.initial())}
        taken["sum it into the mart"] = median_of(project, "mart")
        taken["activate a change of every row"] = activation(project, changed)
        project.call("run", "mart")
        queries: list[float] = []
        results = [timed(queries, lambda: project.totals(QUERY)) for _ in range(TIMES)]
        taken["a query"] = statistics.median(queries)
        taken["activate a shuffled first load"] = activation(other, shuffled)
        return taken, [*results, project.totals(), other.totals(QUERY)]


def activation(project: Project, file: Path) -> float:
    project.deliver(file)
    project.call("run", "fetch")
    return median_of(project, "activate")


def times(data: Workload) -> None:
    def measure(executors: int, storage: Callable[[], Settings]) -> tuple[dict[str, float], list[Totals]]:
        with cluster(executors) as setting:
            return jobs(data, lambda: setting | storage())

    places: dict[str, Callable[[], Settings]] = {"in a folder": dict, "on S3": on_s3}
    for place, storage in places.items():
        (embedded, one, two), results = zip(*(measure(executors, storage) for executors in range(3)))
        assert results[0] == results[1] == results[2], results
        print(f"{place:32} embedded  1 executor  2 executors")
        for job in embedded:
            seconds = f"{embedded[job]:7.3f} s{one[job]:10.3f} s{two[job]:11.3f} s"
            print(f"{job:32}{seconds}  {one[job] / two[job]:.2f}x", flush=True)


class Meter:
    """Passes connections on to the S3 server, and counts what they carry."""

    def __init__(self) -> None:
        host, port = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://").split(":")
        self.server, self.listener = (host, int(port)), socket.create_server(("127.0.0.1", 0))
        self.counts: Counter[str] = Counter()
        self.lock = threading.Lock()
        self.endpoint = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            client, server = self.listener.accept()[0], socket.create_connection(self.server)
            for ends in [(client, server, "sent"), (server, client, "received")]:
                threading.Thread(target=self.pump, args=ends, daemon=True).start()

    def pump(self, source: socket.socket, sink: socket.socket, way: str) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 20):
                with self.lock:
                    self.counts[way] += len(chunk)
                    # A client waits for each answer, so a request starts a chunk.
                    if way == "sent" and chunk.split(b"\r", 1)[0].endswith(b" HTTP/1.1"):
                        self.counts[chunk.split(b" ", 1)[0].decode()] += 1
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)

    def take(self) -> str:
        counts, self.counts = self.counts, Counter()
        received, sent = (counts.pop(way, 0) / 2**20 for way in ["received", "sent"])
        return f"{counts.total():4} requests {dict(counts)}, {received:6.1f} MiB down, {sent:6.1f} MiB up"


def traffic(data: Workload) -> None:
    """A night of 1% of `data.rows` rows, on stores of several sizes."""
    meter = Meter()
    for rows, executors in [
        (data.rows // 4, 0),
        (data.rows, 0),
        (data.rows * 4, 0),
        (data.rows, 2),
        (data.rows * 4, 2),
    ]:
        sized, storage = Workload(rows, data.seed), on_s3()
        storage["storage"]["endpoint"] = meter.endpoint
        with cluster(executors) as setting, tempfile.TemporaryDirectory() as home:
            project = Project(Path(home), nightly_project(data.shape) | storage | setting)
            nights = [
                (spread, sized.night(spread, night, data.rows))
                for night, spread in enumerate(["recent", "scattered"], 1)
            ]
            for name, file in [("first load", sized.initial()), *nights]:
                project.deliver(file)
                project.call("run", "nightly")
                print(f"{rows:>9} rows, {executors} executors, {name:11}{meter.take()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("parts", nargs="+", choices=["times", "traffic"])
    args = parser.parse_args()
    Project.binary = str(args.binary.resolve())
    for part in args.parts:
        {"times": times, "traffic": traffic}[part](Workload(args.rows, args.seed))


if __name__ == "__main__":
    main()
