"""Scores sessions that have a query's words anywhere: BM25, plus the best passage."""

import math
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from ropewalk.search.dates import period_in
from ropewalk.search.index import Index
from ropewalk.search.ranking import WEIGHT_OF, Scored, freshness
from ropewalk.store.entries import SESSION_SHIFT
from ropewalk.store.passages import MOST_MATCHES, Match, Scope, Term

_SATURATION, _LENGTH_SHARE = 1.2, 0.6  # BM25's k1 and b, with a session as the document.
_NEIGHBOUR_SHARE = 0.6
_PERIOD_SHARE = 0.5
_COMMON = 1500  # Passages.


class Evidence(NamedTuple):
    """A session's score with its best passage, and how many of the terms it meets."""

    scored: Scored
    met: int


def weigh(passages: Index, text: str, terms: list[Term], scope: Scope) -> list[Evidence]:
    """Every session that meets any of the terms. A date in the query's `text` counts too."""
    tally = _Tally(passages.sizes(scope))
    for matches in sorted((passages.matching([term], scope) for term in terms), key=len):
        if matches and tally.sizes:
            tally.add(matches)
    best = tally.best_passages()
    if not best:
        return []
    top_session, top_passage = max(tally.sessions.values()), max(best.values())[0]
    period, now = period_in(text), time.time()
    found = []
    for session, (score, at) in best.items():
        _, facet, _, moment = tally.matches[at]
        total = tally.sessions[session] / top_session + score / top_passage
        total += _PERIOD_SHARE * bool(period and period.holds(moment))
        total = 0.7 * total + 0.01 * freshness(moment, now)
        found.append(Evidence(Scored(total, at, facet), tally.met[session]))
    return found


class _Tally:
    """Adds up the scores of sessions and of passages, a term at a time, the rarest first."""

    def __init__(self, sizes: dict[int, int]) -> None:
        self.sizes = sizes
        self.sessions: dict[int, float] = defaultdict(float)
        self.met: Counter[int] = Counter()
        self.matches: dict[int, Match] = {}
        self._events = sum(sizes.values())
        self._own: dict[int, float] = defaultdict(float)
        self._around: dict[int, float] = defaultdict(float)

    def add(self, matches: list[Match]) -> None:
        rarity = _rarity(len(matches), self._events)
        everywhere = len(matches) == MOST_MATCHES  # Then older sessions have it too, unseen.
        counts: dict[int, float] = defaultdict(float)
        for at, facet, size, _ in matches:
            counts[at >> SESSION_SHIFT] += _worth(facet, size)
        if len(matches) > _COMMON and self._own:  # Such a word only helps a passage with a rarer.
            matches = [match for match in matches if match[0] in self._own]
        self.matches.update((match[0], match) for match in matches)
        worths = {at: _worth(facet, size) for at, facet, size, _ in matches}
        for at, worth in worths.items():
            self._own[at] += rarity * worth
            # A question and its answer stand next to each other, and share their words.
            for beside in (at - 1, at + 1):
                if beside not in worths:
                    self._around[beside] += rarity * worth
        spread, usual = _rarity(len(counts), len(self.sizes)), self._events / len(self.sizes)
        for session, count in counts.items():
            length = 1 - _LENGTH_SHARE + _LENGTH_SHARE * self.sizes.get(session, 0) / usual
            saturated = count * (_SATURATION + 1) / (count + _SATURATION * length)
            self.sessions[session] += spread * saturated
        self.met.update((self.sizes if everywhere else counts).keys())

    def best_passages(self) -> dict[int, tuple[float, int]]:
        """The score and id of each session's best."""
        best: dict[int, tuple[float, int]] = {}
        for at, score in self._own.items():
            score += _NEIGHBOUR_SHARE * self._around.get(at, 0)
            if (score, at) > best.get(at >> SESSION_SHIFT, (0, 0)):
                best[at >> SESSION_SHIFT] = score, at
        return best


def _worth(facet: int, size: int) -> float:
    return (1 + 2 * WEIGHT_OF[facet]) / math.sqrt(1 + size / 3000)


def _rarity(having: int, total: int) -> float:
    return math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5))
