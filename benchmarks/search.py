"""Indexing and search, beside agentsview and ripgrep where they are on PATH."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks import locomo
from benchmarks.harness import (
    ROPEWALK,
    SHARED,
    bare_python_ms,
    ms,
    percentile,
    process_ms,
    row,
    scratch,
)
from benchmarks.histories import CLAUDE, claude_history
from ropewalk import Archive

FINDABILITY = SHARED / "findability"
QUERIES = [query["query"] for query in json.loads((FINDABILITY / "queries.json").read_bytes())]
RUNS = 3
_RIPGREP = """
import json, pathlib, subprocess, sys
found = subprocess.run(["rg", "-icF", "--hidden", sys.argv[1], "-e", sys.argv[2]], capture_output=True)
rows = sorted((line.rpartition(":") for line in found.stdout.decode().splitlines()), key=lambda r: -int(r[2]))
print(json.dumps([{"session": pathlib.Path(path.split("/subagents/")[0]).stem} for path, _, _ in rows]))
"""  # noqa: E501
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""  # noqa: E501


def first_index(home: Path, size: int) -> None:
    """Time ropewalk, agentsview and a plain parse in turn, so that they share the noise."""
    files = list((home / ".claude").rglob("*.jsonl"))
    ours, plain, peer = [], [], []
    for _ in range(RUNS):
        for store in ("store", ".agentsview"):
            shutil.rmtree(home / store, ignore_errors=True)
        ours.append(process_ms([ROPEWALK, "index"]))
        plain.append(ms(lambda: _parse_plainly(files)))
        if shutil.which("agentsview"):
            peer.append(process_ms(["env", "AGENTSVIEW_NO_DAEMON=1", "agentsview", "sync"]))
    took, name = statistics.median(ours), f"{size / 1e6:.0f} MB"
    row(f"first index, {name}", f"{took / 1000:.2f} s")
    row("  against a plain json.loads pass", f"{took / statistics.median(plain):.1f} times", "4")
    if peer:
        row("  faster than agentsview", f"{statistics.median(peer) / took:.1f} times", "2")
        row("  agentsview's store", f"{_bytes_in(home / '.agentsview') / size:.1%} of the source")
    row("  store size", f"{_bytes_in(home / 'store') / size:.1%} of the source", "30%")


def findability(home: Path) -> None:
    """Score the published queries, and as many again from a seed that nothing was tuned on."""
    fresh, seed = home / "fresh.json", int.from_bytes(os.urandom(3))
    make = [sys.executable, FINDABILITY / "make_queries.py", CLAUDE, fresh, "--seed", str(seed)]
    subprocess.run(make, check=True, capture_output=True)
    ours = [ROPEWALK, "search", "--json", "--", "{}"]
    for name, queries in (("published", FINDABILITY / "queries.json"), (f"seed {seed}", fresh)):
        score = _score(queries, ours)
        worst = min(kind["hit@5"] for kind in score["kinds"].values())
        figures = f"{score['hit@5']} / {score['mrr']} / {worst}"
        row(f"hit@5 / MRR / worst kind's hit@5, {name}", figures, "0.99 / 0.96 / 0.90")
    if shutil.which("rg"):
        score = _score(fresh, [sys.executable, "-c", _RIPGREP, home / ".claude", "{}"])
        row("  ripgrep's hit@5 / MRR", f"{score['hit@5']} / {score['mrr']}")


def latency(size: int) -> None:
    """Search in process and as a command, which first checks every file for news."""
    archive, name = Archive(), f"{size / 1e6:.0f} MB"
    inside = [ms(lambda query=query: archive.search(query)) for query in QUERIES]
    figures = f"{statistics.median(inside):.1f} / {percentile(inside, 0.95):.1f} ms"
    row(f"search in process, {name}, median / p95", figures, "3 ms")
    bare = bare_python_ms()
    whole = [process_ms([ROPEWALK, "search", "--json", "--", query]) / bare for query in QUERIES]
    figures = f"{statistics.median(whole):.1f} / {percentile(whole, 0.95):.1f} times {bare:.0f} ms"
    row(f"search as a process, {name}, median / p95", figures, "5 / 8 times")


def peak_memory(home: Path, size: int) -> None:
    """The largest of the processes of a first index."""
    shutil.rmtree(home / "store")
    peak = float(subprocess.check_output([sys.executable, "-c", _PEAK, ROPEWALK, "index"]))
    row(f"peak memory of a process, indexing {size / 1e6:.0f} MB", f"{peak:.0f} MB", "90 MB")


def _parse_plainly(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as lines:
            for line in lines:
                try:  # noqa: SIM105 - `suppress` would slow the floor down.
                    json.loads(line)
                except ValueError:
                    pass


def _score(queries: Path, command: list) -> dict:
    scorer = [sys.executable, FINDABILITY / "score.py", queries, "--json", "--", *command]
    return json.loads(subprocess.check_output(scorer).splitlines()[-1])


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main() -> None:
    for copies in (1, 10):
        with scratch() as home:
            size = claude_history(home, copies)
            first_index(home, size)
            if copies == 1:
                findability(home)
            else:
                peak_memory(home, size)
            latency(size)
    locomo.main()


if __name__ == "__main__":
    main()
