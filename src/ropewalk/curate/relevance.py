"""How much each section of a file has to do with the focus."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from math import fsum, log, sqrt

from ropewalk.curate import terms
from ropewalk.curate.sections import Section

_LONGEST_FOCUS = 100_000
_LATEST_CHARS = 400
_QUESTION_TERMS, _CONVERSATION_TERMS = 40, 200  # In between, a focus is partly each.
# What each signal is worth. Those for a conversation were fitted, by Poisson regression, to the
# lines that agents went on to edit.
_WEIGHTS = {  # For a question, and for a conversation.
    "words": (1, 0.3),
    "cited": (2, 0.9),
    "latest": (0, 0.9),
    "echoed": (0, 0.8),
    "planned": (0, 1.2),
    "imports": (0, 1.5),
    "end": (0, 0.4),
}
_LEAST_SCORE = 0.15  # Of the best section's. What scores less does not answer a question.
_PASSAGE_LINES = 25
_IMPORT = r'\s*(?:(?:import|from|use|using|#include)\b|"[\w/.-]+"$)'
_OTHER_FILE = r"[\s#*|\d.-]*+`?[\w./-]+\.[a-z]{1,4}\b|[#*].*\w\.[a-z]{1,4}\b"
_SPAN = r"(\d{1,7})(?:[-\u2013](\d{1,7}))?"
_SMOOTHING = 4  # Lines. One that matches by chance does not make a section.
_OWNER_WEIGHT, _SEQUEL_SHARE = 0.4, 0.9


def ranked(
    lines: Sequence[str], parts: Sequence[Section], name: str, about: str
) -> tuple[list[Section], list[Section]]:
    """The sections that are worth showing, and the others. In each, the best come first."""
    about = about[-_LONGEST_FOCUS:]
    extra = len(set(terms.of_line(about))) - _QUESTION_TERMS
    vague = min(1, max(0, extra / (_CONVERSATION_TERMS - _QUESTION_TERMS)))
    signals = Signals(lines, parts, name, about)
    scores = dict.fromkeys(parts, 0.0)
    for signal, (for_question, for_conversation) in _WEIGHTS.items():
        if weight := (1 - vague) * for_question + vague * for_conversation:
            for part, value in zip(parts, getattr(signals, signal)(), strict=True):
                scores[part] += weight * value
    if not vague:
        _keep_together(scores)
    least = 0 if vague else max(scores.values()) * _LEAST_SCORE
    order = sorted(parts, key=lambda part: -scores[part])
    worthy = sum(score >= least for score in scores.values())
    return order[:worthy], order[worthy:]


def _keep_together(scores: dict[Section, float]) -> None:
    """The rest of a divided function or chapter ranks just behind its beginning."""
    heading, floor = None, 0.0
    for part, score in scores.items():
        if part.heading is not None:
            heading, floor = part.heading, _SEQUEL_SHARE * score
        elif heading in part.owners:
            scores[part] = max(score, floor)


class Signals:
    """Each public method rates every section from 0 to 1."""

    def __init__(
        self, lines: Sequence[str], parts: Sequence[Section], name: str, about: str
    ) -> None:
        self._lines, self._parts, self._name, self._about = lines, parts, name, about
        self._terms = [terms.of_line(line) for line in lines]
        self._counts = [Counter(chain(*self._terms[part.start : part.end])) for part in parts]
        self._names: dict[int | None, list[str]] = {
            row: list(dict.fromkeys(terms.of_name(lines[row])))
            for part in parts
            if (row := part.heading) is not None
        }
        self._latest = about[-_LATEST_CHARS:]
        self._on_file = _passages_on(name, about)

    def words(self) -> list[float]:
        """It shares words with the focus."""
        return self._matches(self._about)

    def latest(self) -> list[float]:
        """It shares words with what was said last."""
        return self._matches(self._latest)

    def echoed(self) -> list[float]:
        """Its lines are made of the focus's words."""
        return self._densities(self._echoes(self._about))

    def planned(self) -> list[float]:
        """Its lines are made of the words that stand near the file's name."""
        return self._densities(self._echoes(self._on_file))

    def cited(self) -> list[float]:
        """The focus points into it, as `cart.py:42`, a traceback or "lines 40-45" do."""
        after_name = rf'(?<![\w.-]){re.escape(self._name)}`?(?::|\(|#L|", line ){_SPAN}'
        bare = rf'(?<!", )\b[Ll]ines? ~?{_SPAN}'
        found = re.findall(after_name, self._about)
        found += re.findall(bare, f"{self._on_file}\n{self._latest}")
        spans = {(int(first), int(last or first)) for first, last in found[-200:]}
        return [
            any(first <= part.end and part.start < last for first, last in spans)
            for part in self._parts
        ]

    def imports(self) -> list[float]:
        """It holds imports, which most changes add to."""
        is_import = re.compile(_IMPORT).match
        return self._densities([bool(is_import(line)) for line in self._lines])

    def end(self) -> list[float]:
        """It is near the end, where new code is appended."""
        return [1 / (1 + (len(self._lines) - part.end) / 10) for part in self._parts]

    def _matches(self, focus: str) -> list[float]:
        """BM25. The words of a section's heading count again, and so do those of its owners."""
        wanted = terms.wanted(focus)
        names = {row: terms.apart(name, wanted) for row, name in self._names.items()}
        shared = [counts.keys() & wanted.keys() for counts in self._counts]
        spreads = Counter(chain(*shared))
        weights = {
            term: weight * log(1 + len(self._parts) / (spreads[term] or 1))
            for term, weight in wanted.items()
        }
        mean = sum(map(len, self._terms)) / len(self._parts) or 1
        found = []
        for part, counts, both in zip(self._parts, self._counts, shared, strict=True):
            damping = 0.5 + 0.7 * counts.total() / mean
            score = fsum(weights[term] * counts[term] / (counts[term] + damping) for term in both)
            named = names.get(part.heading, [])
            matched = [term for term in named if term in wanted]
            # A name that says nothing else is what was asked for.
            fit = len(matched) / len(named) if named else 0
            score += (0.5 + fit) * sum(weights.get(term, 0) for term in matched)
            owned = {term for row in part.owners for term in names[row]}.difference(named)
            score += _OWNER_WEIGHT * fsum(weights.get(term, 0) for term in owned)
            found.append(score)
        return _scaled(found)

    def _echoes(self, focus: str) -> list[float]:
        """How much of each line the focus has said. Terms that few lines have count most."""
        wanted = terms.wanted(focus)
        shared = [wanted.keys() & own for own in self._terms]
        weights = {
            term: wanted[term] * log(len(shared) / spread)
            for term, spread in Counter(chain(*shared)).items()
        }
        return [
            fsum(map(weights.__getitem__, both)) / sqrt(len(own) + 3)
            for both, own in zip(shared, self._terms, strict=True)
        ]

    def _densities(self, of_lines: Sequence[float]) -> list[float]:
        return _scaled(
            [
                sum(of_lines[start:end]) / (end - start + _SMOOTHING)
                for start, end, *_ in self._parts
            ]
        )


def _passages_on(name: str, about: str) -> str:
    """The lines that name the file, and what follows them until another file is the subject."""
    passages, left = [], 0
    for line in about.split("\n"):
        if name in line:
            left = _PASSAGE_LINES
        elif left and re.match(_OTHER_FILE, line[:200]):
            left = 0
        if left:
            passages.append(line)
            left -= 1
    return "\n".join(passages)


def _scaled(values: list[float]) -> list[float]:
    best = max(values) or 1
    return [value / best for value in values]
