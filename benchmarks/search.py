"""Indexing and search, beside agentsview, deja-vu and ripgrep where they are on PATH."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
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
DEJA = ["env", "DEJA_EMBED=off", "deja"]
DEJA_SEARCH = [*DEJA, "search", "--json", "--limit", "10", "--"]
_DEJA_HITS = """
import json, subprocess, sys
hits = json.loads(subprocess.run(sys.argv[1:], capture_output=True).stdout)["hits"] or []
print(json.dumps([{"session": hit["session"]["id"]} for hit in hits]))
"""
_PEERS = {  # How each indexes, and where.
    "agentsview": (["env", "AGENTSVIEW_NO_DAEMON=1", "agentsview", "sync"], ".agentsview"),
    "deja": ([*DEJA, "index"], ".cache/deja"),
}
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""  # noqa: E501


def first_index(home: Path, size: int) -> None:
    """Time ropewalk, the peers and a plain parse in turn, so that they share the noise."""
    files = list((home / ".claude").rglob("*.jsonl"))
    tools = {name: tool for name, tool in _PEERS.items() if shutil.which(name)}
    tools["ropewalk"] = ([ROPEWALK, "index"], "store")
    times = defaultdict(list)
    for _ in range(RUNS):
        for name, (command, store) in tools.items():
            shutil.rmtree(home / store, ignore_errors=True)
            times[name].append(process_ms(command))
        times["plain"].append(ms(lambda: _parse_plainly(files)))
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    took, plain = medians.pop("ropewalk"), medians.pop("plain")
    row(f"first index, {size / 1e6:.0f} MB", f"{took / 1000:.2f} s")
    row("  against a plain json.loads pass", f"{took / plain:.1f} times", "4")
    for name, theirs in medians.items():
        row(f"  faster than {name}", f"{theirs / took:.1f} times", "2")
        row(f"  {name}'s store", f"{_bytes_in(home / _PEERS[name][1]) / size:.1%} of the source")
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
    if shutil.which("deja"):
        score = _score(fresh, [sys.executable, "-c", _DEJA_HITS, *DEJA_SEARCH, "{}"])
        row("  deja's hit@5 / MRR", f"{score['hit@5']} / {score['mrr']}")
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
    commands = {"search": [ROPEWALK, "search", "--json", "--"]}
    commands |= {"  deja's": DEJA_SEARCH} if shutil.which("deja") else {}
    for tool, command in commands.items():
        whole = [process_ms([*command, query]) / bare for query in QUERIES]
        figures = (
            f"{statistics.median(whole):.1f} / {percentile(whole, 0.95):.1f} times {bare:.0f} ms"
        )
        row(f"{tool} as a process, {name}, median / p95", figures, "5 / 8 times")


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
