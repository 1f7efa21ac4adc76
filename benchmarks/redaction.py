"""Redaction: recall on planted secrets, hits on the corpus, and speed. `--hits` lists the hits."""

import json
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import check_output

import planted

from benchmarks.harness import CORPUS, row
from ropewalk.redact import redact, redact_json

COLD = """
import json, re, time, typing
start = time.perf_counter()
from ropewalk.redact import redact
redact("fix the failing test")
print((time.perf_counter() - start) * 1000)
"""
REPEATED = ("sk-", "eyJ", "://a:", "password=", 'token="', "mysql ", "curl ", '\\"', "Cookie: a=")


def recall() -> None:
    total, caught = Counter[str](), Counter[str]()
    for seed in range(100, 120):
        for group, plain, secrets in planted.planted(seed):
            for text in planted.spellings(plain):
                clean = json.loads(redact_json(json.dumps([text]).encode()))[0]
                total[group] += 1
                caught[group] += not any(secret in clean for secret in secrets)
    for group, count in total.items():
        row(f"recall: {group}", f"{caught[group] / count:.2%} of {count:,}")


def pieces(folder: Path) -> Iterator[bytes]:
    for path in sorted(folder.rglob("*.json*")):
        with path.open("rb") as file:
            while lines := file.readlines(2**20):
                yield b"".join(lines)


def hits() -> None:
    pairs = [(piece, redact_json(piece)) for piece in pieces(CORPUS)]
    for path in (CORPUS / "aider").rglob("*.md"):
        pairs.append((path.read_bytes(), redact(path.read_text("utf-8")).encode()))
    found = Counter(
        clean[max(0, marker.start() - 50) : marker.end() + 20]
        for data, clean in pairs
        for marker in re.finditer(rb"\[REDACTED:[\w-]+\]", clean)
        if clean[max(0, marker.start() - 20) : marker.end()] not in data
    )
    row(f"hits in {sum(len(data) for data, _ in pairs) / 1e6:.0f} MB", str(found.total()))
    for place, count in found.most_common() if "--hits" in sys.argv else ():
        print(count, place.decode(errors="replace"))


def cpu_seconds(work: Callable[[bytes], object], data: list[bytes]) -> float:
    def once() -> float:
        start = time.process_time()
        for piece in data:
            work(piece)
        return time.process_time() - start

    return min(once() for _ in range(5))


def speed() -> None:
    data = list(pieces(CORPUS / "claude-code"))
    whole = cpu_seconds(redact_json, data)
    row("redact_json on the Claude corpus", f"{sum(map(len, data)) / whole / 1e6:.0f} MB/s", "300")
    cold = statistics.median(float(check_output([sys.executable, "-c", COLD])) for _ in range(9))
    row("import and a first call", f"{cold:.1f} ms", "2 ms")

    def cost(unit: str, size: int) -> float:
        return cpu_seconds(redact_json, [json.dumps([unit * (size // len(unit))]).encode()])

    growth = max(cost(unit, 100_000) / cost(unit, 10_000) for unit in REPEATED)
    row("ten times a repeated literal costs, at worst", f"{growth:.0f} times", "10")


if __name__ == "__main__":
    recall()
    hits()
    speed()
