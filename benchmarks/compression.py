"""Compression against its targets. Needs the yardstick's requirements."""
# ruff: noqa: E402

import copy
import gc
import json
import statistics
import sys
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

from benchmarks.harness import CORPUS, SHARED, row, scratch
from ropewalk import readers
from ropewalk.compression import Compressor, compress
from ropewalk.events import strings
from ropewalk.tokens import estimate
from ropewalk.wire.transcript import request_of

sys.path[:0] = [str(SHARED), str(SHARED / "facts")]
from score import MIN_OVERLAP, trigrams
from yardstick import corpus, recall, replay, tokens
from yardstick.attempt import attempt
from yardstick.peers import cliff

TRANSCRIPTS = CORPUS / "claude-code"
TIMED_CONVERSATIONS = 4


def joined(scores: dict[str, Any], *names: str) -> str:
    return " / ".join(str(scores[name]) for name in names)


def quality(cases: list[corpus.Case]) -> None:
    # Nothing is timed here, so each text is counted once.
    recall.count_tokens = replay.count_tokens = cache(tokens.count_tokens)
    once = recall.run(compress, [case for case in cases if recall.cuts(case)])
    kept = ("grounded", "edit", "user", "recent")
    row(f"at 25%: {' / '.join(kept)}", joined(once["25"], *kept), "93 / 60 / 98 / 90")
    row(f"at 10%: {' / '.join(kept[:3])}", joined(once["10"], *kept[:3]), "72 / 28 / 95")
    row("at 10% and 25%: valid and within budget", f"{once['10']['fits']} / {once['25']['fits']}")
    turns = replay.run(Compressor, [case for case in cases if replay.long_enough(case)])
    billed = ("bill", "grounded", "edit")
    row(f"replay: {' / '.join(billed)}", joined(turns, *billed), "64 / 98 / 92")
    sound = ("valid", "fits", "rewritten")
    row(f"replay: {' / '.join(sound)}", joined(turns, *sound), "100 / 100 / 2")


def facts_kept() -> None:
    """Labelled decisions and constraints of high importance that a quarter of a session keeps."""
    labels = map(json.loads, (SHARED / "facts" / "labels.jsonl").read_text("utf-8").splitlines())

    @cache
    def paragraphs(session: str) -> list[frozenset[tuple[str, str, str]]]:
        request = request_of(readers.read(next(TRANSCRIPTS.rglob(f"{session}.jsonl")))[0][1])
        sent = compress(request, tokens.size(request["messages"], estimate) // 4)
        text = "\n".join(strings(sent))
        return [trigrams(text[at : at + 800]) for at in range(0, len(text), 400)]

    kept = [
        any(
            len(grams & paragraph) >= MIN_OVERLAP * len(grams)
            for grams in filter(None, map(trigrams, label["quotes"]))
            for paragraph in paragraphs(label["session"])
        )
        for label in labels
        if label.get("importance") == "high" and label["kind"] in ("decision", "constraint")
    ]
    row("at 25%: high decisions and constraints kept", f"{sum(kept)} of {len(kept)}", "90%")


def quiet_turn(cases: list[corpus.Case]) -> None:
    long = [case for case in cases if replay.long_enough(case)][:TIMED_CONVERSATIONS]
    medians = []
    for factory in (Compressor, cliff.session):
        times = []
        for case in long:
            session = factory(replay.WINDOW, count_tokens=tokens.count_tokens)
            cuts = range(1, len(case.messages), 2)
            times += [attempt(session, case.messages[:cut]).ms for cut in cuts]
        medians.append(statistics.median(times))
    figure = f"{medians[0]:.2f} ms; {medians[1]:.2f} ms"
    row("a turn, median: ropewalk; cliffcompaction", figure, "half of it")


def stretch(cases: list[corpus.Case], size: int) -> Iterator[dict[str, Any]]:
    """Real conversations end to end, up to a number of tokens."""
    for case in cases:
        whole = (len(case.messages) - 1) // 2 * 2 + 1
        for at, message in enumerate(case.messages[:whole]):
            yield message
            size -= case.sizes[at]
            if size <= 0 and message["role"] == "user":
                return


def one_compression(cases: list[corpus.Case]) -> None:
    for size, starts, target in (
        (200_000, range(0, 30, 3), "100 ms"),
        (1_000_000, (0, 9), "linear"),
    ):
        times = []
        for start in starts:
            request = {
                "messages": copy.deepcopy(list(stretch(cases[start:] + cases[:start], size)))
            }
            began = time.process_time()
            compress(request, size // 4)
            times.append(time.process_time() - began)
        figure = f"{1000 * statistics.median(times):.0f} ms"
        row(f"one compression of {size:,} tokens to 25%, median CPU time", figure, target)


def main() -> None:
    with scratch():
        cases = corpus.load(TRANSCRIPTS)
        gc.freeze()  # Or the collector's walks over the corpus would be timed too.
        facts_kept()
        one_compression(cases)
        quiet_turn(cases)
        quality(cases)


if __name__ == "__main__":
    main()
