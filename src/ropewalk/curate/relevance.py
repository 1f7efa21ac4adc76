"""How much each section of a file has to do with the focus."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import log

from ropewalk import words
from ropewalk.curate.sections import Section

_LONGEST_FOCUS = 100_000
P = dict(
    whole=2.0,
    head=1.0,
    norm=0.5,
    line=1.0,
    near=0.2,
    top=0.2,
    q=0.5,
    quote=0.5,
    idf=1.5,
    part=0.5,
    outline=0.1,
    age=0.0,
    reach=20,
)


def scores(lines: Sequence[str], parts: Sequence[Section], name: str, about: str) -> list[float]:
    """One for each section; higher is better."""
    about = about[-_LONGEST_FOCUS:]
    by_words = _scaled(_word_scores(lines, parts, about))
    cited = _cited_rows(name, about)
    own = [
        score + P["line"] * any(row in cited for row in range(part.start, part.end))
        for score, part in zip(by_words, parts, strict=True)
    ]
    # Work on one part spills into its neighbours, and into the imports at the top.
    padded = [0.0, *own, 0.0]
    return [
        score
        + P["near"] * max(padded[at], padded[at + 2])
        + P["top"] / (1 + part.start / P["reach"])
        for at, (score, part) in enumerate(zip(own, parts, strict=True))
    ]


def _word_scores(lines: Sequence[str], parts: Sequence[Section], about: str) -> list[float]:
    wanted: dict[str, float] = {}
    for age, end in enumerate(range(len(about), 0, -1000)):
        for term, count in _terms(about[max(0, end - 1000) : end]).items():
            wanted[term] = wanted.get(term, 0) + count / (1 + age) ** P["age"]
    texts = ["\n".join(lines[part.start : part.end]) for part in parts]
    shared = [{t: n for t, n in _terms(text).items() if t in wanted} for text in texts]
    spread = Counter(term for terms in shared for term in terms)
    weights = {
        term: log(1 + len(parts) / count) ** P["idf"]
        * wanted[term] ** P["q"]
        * (P["whole"] if term[0] == "=" else 1)
        for term, count in spread.items()
    }
    found = []
    for part, text, terms in zip(parts, texts, shared, strict=True):
        score = sum(weights[term] * count / (count + 1) for term, count in terms.items())
        if part.heading is not None:
            score += P["head"] * sum(weights.get(t, 0) for t in _terms(lines[part.heading]))
        found.append(score / (len(text) + 200) ** P["norm"])
    return found


def _terms(text: str) -> Counter[str]:
    """Stems of words, and after a `=` each identifier of several words as a whole."""
    terms: Counter[str] = Counter()
    for identifier, count in Counter(re.findall(r"\w+", text)).items():
        for term in _terms_of_word(identifier):
            terms[term] += count
    return terms


@lru_cache(50_000)
def _terms_of_word(identifier: str) -> tuple[str, ...]:
    plain = identifier.isascii() and identifier.isalpha() and identifier[1:].islower()
    pieces = [identifier.lower()] if plain else words.split(identifier)
    stems = [re.sub(r"(?<=...)(?:ing|ion|ed|es|e|s|y|ies)$", "", piece) for piece in pieces]
    whole = ["=" + "".join(pieces)] if len(pieces) > 1 else []
    return (*stems, *whole)


def _cited_rows(name: str, about: str) -> set[int]:
    """Rows that the focus points at, as in `cart.py:42`, a traceback or `line 42`."""
    place = (
        rf"(?:(?<![\w.-]){re.escape(name)}(?::|\(|#L|\", line )|(?<!\", )\b[Ll]ines? )(\d{{1,7}})"
    )
    return {int(number) - 1 for number in re.findall(place, about)}


def _scaled(values: list[float]) -> list[float]:
    top = max(values) or 1
    return [value / top for value in values]
