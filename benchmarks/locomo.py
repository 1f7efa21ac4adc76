"""Whether a question finds the session that answers it, on LoCoMo (Maharana et al., 2024)."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CORPUS, row, scratch
from ropewalk import Archive, Event, Session


def ranks(folder: Path) -> Iterator[int]:
    """For each question with evidence: the rank of the first right session, or 0."""
    (path,) = CORPUS.glob("benchmark/*/locomo10.json")
    for number, sample in enumerate(json.loads(path.read_bytes())):
        archive = Archive(folder / f"locomo-{number}")
        _record(archive, sample["conversation"])
        for question in sample["qa"]:
            if right := set(re.findall(r"D(\d+):", " ".join(question["evidence"]))):
                hits = archive.search(question["question"], 5)
                yield next((n for n, h in enumerate(hits, 1) if h.session in right), 0)


def _record(archive: Archive, conversation: dict) -> None:
    for key, turns in conversation.items():
        if re.fullmatch(r"session_\d+", key):
            said = time.strptime(conversation[f"{key}_date_time"], "%I:%M %p on %d %B, %Y")
            events = [
                Event(
                    "prompt" if turn["speaker"] == conversation["speaker_a"] else "reply",
                    turn["dia_id"],
                    f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}",
                    time.mktime(said),
                )
                for turn in turns
            ]
            archive.record(Session(key.removeprefix("session_"), "locomo"), events)


def main() -> None:
    with scratch() as folder:
        found = list(ranks(folder))
    figures = f"{found.count(1) / len(found):.3f} / {sum(map(bool, found)) / len(found):.3f}"
    row(f"LoCoMo session hit@1 / hit@5, {len(found):,} questions", figures, "0.73 / 0.92")


if __name__ == "__main__":
    main()
