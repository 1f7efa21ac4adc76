"""How likely a passage is to be worth remembering: a logistic model, kept in `weights.tsv`."""

import math
import os
import re
from collections.abc import Mapping
from functools import cache, lru_cache

from ropewalk.facts import prose
from ropewalk.facts.passages import Passage
from ropewalk.facts.statements import Statement

Weights = Mapping[str, float]
WEIGHTS_FILE = os.path.join(os.path.dirname(__file__), "weights.tsv")

_DANGLING = ("It ", "It's ", "This ", "That ", "That's ", "They ", "These ", "Those ", "Both ")
_HEADINGS = {
    "under_cause": "cause context problem why bug issue finding error rationale background",
    "under_fix": "fix solution approach decision design",
    "under_checks": "verif test check valid",
    "under_files": "file step change implement",
}
_NAME = re.compile(r"[a-z][A-Z_]|\w/\w|\w\(")


def features(passage: Passage, said: Statement) -> dict[str, float]:
    """The measures of a passage that the model weighs."""
    text = passage.text
    plain = prose.without_code(text)
    found = dict.fromkeys((*passage.cues, *said.setting, "bias"), 1.0)
    found[f"in_{said.origin}"] = found[f"is_{passage.shape}"] = 1.0
    found["length"] = math.log((len(plain.encode("utf-8", "replace")) + 20) / 200)
    found["message_length"] = math.log((len(said.text) + 200) / 2000)
    found["code"] = math.log1p(text.count("`") // 2 or len(_NAME.findall(text)))
    found["code_share"] = 1 - len(plain) / max(len(text), len(plain))
    found["bold"] = float("**" in text)
    found["dangling"] = float(text.startswith(_DANGLING))
    found["unfinished"] = float(text.rstrip("*").endswith(":"))
    if said.origin == "prompt":
        found["typed" if len(said.text) < 600 else "pasted"] = 1.0
    return found | _under(passage.heading)


@lru_cache(maxsize=1)  # Passages come a section at a time.
def _under(heading: str) -> dict[str, float]:
    title = heading.lower()
    return {
        name: 1.0 for name, stems in _HEADINGS.items() if any(s in title for s in stems.split())
    }


def probability(measures: Mapping[str, float], weights: Weights) -> float:
    """The model's rating, from 0 to 1."""
    score = sum(weights.get(name, 0.0) * value for name, value in measures.items())
    return 1 / (1 + math.exp(-score))


@cache
def shipped_weights() -> Weights:
    """The weights that `training/facts.py` wrote."""
    with open(WEIGHTS_FILE, encoding="utf-8") as file:
        rows = (line.split() for line in file if not line.startswith("#"))
        return {name: float(weight) for name, weight in rows}
