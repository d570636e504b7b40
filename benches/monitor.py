"""Times every page of the monitor with 100,000 runs in the history. Linux only.

python benches/monitor.py BINARY
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from chains import DATA, Project, report, timed

RUNS = 100_000
NIGHTS = 400
CHAINS = 100
TABLES = 200

WIDE = "".join(
    f"      - {{id: a{n}, noop: true, after: []}}\n      - {{id: b{n}, noop: true}}\n" for n in range(99)
)
MORE = f"""
sources:
  bad_file: {{file: inbox/bad.txt, fields: {{doc: int, amount: int}}}}
{"".join(f"  file{n}: {{file: inbox/0.csv, fields: {{doc: int}}}}{chr(10)}" for n in range(TABLES))}
stores:
  checked: {{like: bad_file, key: [doc]}}
{"".join(f"  table{n}: {{like: file{n}, key: [doc]}}{chr(10)}" for n in range(TABLES))}
dtps:
  checked_in: {{from: bad_file, to: checked, errors: stack_red, max_errors: 1000, check: [amount < 0]}}
{"".join(f"  table{n}_in: {{from: file{n}, to: table{n}}}{chr(10)}" for n in range(TABLES))}
chains:
  tables: {{steps: [update: "table*"]}}
  checked: {{steps: [update: checked]}}
  wide:
    steps:
{WIDE}      - noop: true
      - {{id: loud, command: "seq 600000; exit 1"}}
{"".join(f"  c{n}: {{schedule: '0 0 29 2 *', steps: [noop: true]}}{chr(10)}" for n in range(CHAINS - 4))}
"""


def prepare(project: Project) -> int:
    """Fills the project, and returns the number of the run with 200 steps."""
    (project.home / "chains").mkdir()
    for night in range(NIGHTS):
        project.deliver(f"{night}.csv", 100, night)
        project.call("run", "nightly")
    (project.home / "chains/more.yaml").write_text(MORE)
    (project.home / "inbox/bad.txt").write_text("doc,amount\n" + "".join(f"{n},1\n" for n in range(1000)))
    for chain in ("tables", "checked", "wide"):
        subprocess.run([*project.command, "run", chain], capture_output=True, check=False)
    real = NIGHTS + 3
    # All within the last 24 hours, which is the most work for the overview. Half are of one chain.
    project.sql(
        f"WITH RECURSIVE copy (n) AS (SELECT 1 UNION SELECT n + 1 FROM copy WHERE n < {RUNS - real}) "
        "INSERT INTO runs (chain, status, cause, date, params, created, started, ended, definition) "
        f"SELECT 'c' || iif(n % 2, n / 2 % {CHAINS - 4}, 0), iif(n % 97, 'success', 'failed'), "
        f"cause, date, params, created, started, ended, definition FROM copy, runs WHERE id = {real}"
    )
    assert project.sql("SELECT count(*) FROM runs") == [(RUNS,)]
    return real


def fetch(link: str, path: str, form: str | None) -> None:
    parts = urlsplit(link)
    connection = HTTPConnection(parts.netloc)
    token = parts.query.removeprefix("token=")
    connection.request("POST" if form else "GET", path, form, {"Authorization": f"Bearer {token}"})
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200 and (form is None or b"What it will do" in body), body


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        project = Project(str(Path(sys.argv[1]).resolve()), Path(home), DATA)
        wide = prepare(project)
        red = json.loads(subprocess.check_output([*project.command, "requests", "checked", "--json"]))[0]
        pages = ["/", "/runs", "/runs?before=50000", "/runs?status=cancelled", "/runs?chain=c0&status=queued"]
        pages += ["/chains/c0", "/chains/wide", "/runs/1", f"/runs/{wide}", f"/runs/{wide}/log?step=loud"]
        pages += ["/flow", "/objects/files", "/objects/orders", "/dtps/checked_in"]
        previews = {"run": "nightly", "repair": wide, "pause": "c0", "release": red["id"], "undo": wide - 2}
        requests: list[tuple[str, str | None]] = [(path, None) for path in pages]
        requests += [(f"/actions/{action}", f"subject={subject}") for action, subject in previews.items()]
        with project.daemon("--http", "0"):
            link = json.loads(project.ask("GET /status"))["monitor"]
            for path, form in requests:
                report(path, [timed(partial(fetch, link, path, form)) for _ in range(21)])


if __name__ == "__main__":
    main()
