"""How much each section of a file has to do with the focus."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from math import fsum, log, sqrt

from ropewalk import words
from ropewalk.curate.sections import Section

_LONGEST_FOCUS = 100_000
_WHOLE_NAME = 4  # How much more `parse_header` tells than `parse` or `header`.
_TOP_LINES = 20
_VAGUE = 200  # A focus with this many different terms is a conversation, not a question.
# Fitted by logistic regression to the lines that agents went on to edit.
_LINES_WEIGHT, _IMPORTS_WEIGHT = 1.2, 0.8
_IMPORT = r'\s*(?:(?:import|from|use|using|#include)\b|"[\w/.-]+"$)'
_SMOOTHING = 4  # Lines. One that matches by chance does not make a section.


def scores(lines: Sequence[str], parts: Sequence[Section], name: str, about: str) -> list[float]:
    """One for each section; higher is better."""
    about = about[-_LONGEST_FOCUS:]
    wanted = _terms(about)
    by_words = _word_scores(lines, parts, wanted)
    best = max(by_words) or 1
    cited = _cited_rows(name, about)
    # Work on a file often reaches its imports, but a pointed question should get its answer.
    vague = min(1, (1 + len(wanted)) / _VAGUE)
    by_lines = _densities(_line_scores(lines, wanted), parts)
    is_import = re.compile(_IMPORT).match
    imports = _densities([bool(is_import(line)) for line in lines], parts)
    return [
        score / best
        + (not cited.isdisjoint(range(part.start, part.end)))
        + vague / (1 + part.start / _TOP_LINES)
        + vague * (_LINES_WEIGHT * by_lines[at] + _IMPORTS_WEIGHT * imports[at])
        for at, (score, part) in enumerate(zip(by_words, parts, strict=True))
    ]


def _line_scores(lines: Sequence[str], wanted: Counter[str]) -> list[float]:
    """How much of each line the focus has said. Terms that few lines have count most."""
    terms = [set().union(*map(_terms_of_word, re.findall(r"\w+", line))) for line in lines]
    shared = [wanted.keys() & own for own in terms]
    weights = {
        term: log(len(lines) / n) * (1 + log(wanted[term])) * (_WHOLE_NAME if "=" in term else 1)
        for term, n in Counter(chain.from_iterable(shared)).items()
    }
    return [
        fsum(map(weights.__getitem__, both)) / sqrt(len(own) + 3)
        for both, own in zip(shared, terms, strict=True)
    ]


def _densities(values: Sequence[float], parts: Sequence[Section]) -> list[float]:
    """Each section's mean of a value for each line, as a share of the best section's."""
    means = [sum(values[start:end]) / (end - start + _SMOOTHING) for start, end, _ in parts]
    best = max(means) or 1
    return [mean / best for mean in means]


def _word_scores(
    lines: Sequence[str], parts: Sequence[Section], wanted: Counter[str]
) -> list[float]:
    """Shared terms, weighted by their rarity in the file. Those of a heading count again."""
    texts = ["\n".join(lines[part.start : part.end]) for part in parts]
    shared = [{term: n for term, n in _terms(text).items() if term in wanted} for text in texts]
    spread = Counter(term for terms in shared for term in terms)
    weights = {
        term: log(1 + len(parts) / n) * sqrt(wanted[term]) * (_WHOLE_NAME if "=" in term else 1)
        for term, n in spread.items()
    }
    found = []
    for part, text, terms in zip(parts, texts, shared, strict=True):
        score = sum(weights[term] * n / (n + 1) for term, n in terms.items())
        if part.heading is not None:
            score += sum(weights.get(term, 0) for term in _terms(lines[part.heading]))
        found.append(score / sqrt(len(text) + 200))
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
    after_name = rf'(?<![\w.-]){re.escape(name)}(?::|\(|#L|", line )'
    place = rf'(?:{after_name}|(?<!", )\b[Ll]ines? )(\d{{1,7}})'
    return {int(number) - 1 for number in re.findall(place, about)}
