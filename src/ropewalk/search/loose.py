"""The ladder's lower rungs, for typos and for questions that no passage repeats."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from ropewalk.search import ranking
from ropewalk.search.dates import period_in
from ropewalk.search.index import Index
from ropewalk.search.query import Query, Word
from ropewalk.search.ranking import Found, Ranking, Rescore, Scored
from ropewalk.search.variants import widened
from ropewalk.search.verbs import other_forms
from ropewalk.store.entries import SESSION_SHIFT
from ropewalk.store.passages import Match, Scope, Term

_MOST_GUESSED = 4  # Each guessed word costs hundreds of look-ups.
_MOST_TERMS = 24
_SATURATION, _LENGTH_SHARE = 1.2, 0.6  # BM25's k1 and b, with a session as the document.
_PASSAGE_SHARE, _NEIGHBOUR_SHARE = 1.0, 0.6
_PERIOD_SHARE = 0.5


def rank(passages: Index, query: Query, scope: Scope, limit: int, rescore: Rescore) -> Ranking:
    """All the words as they may have been meant; failing that, as many of them as can be had."""
    words = query.subject
    unknown = [word for word in words if not passages.known(word.term)][:_MOST_GUESSED]
    guessed = {word: widened(passages, word) for word in unknown}
    terms = [(*guessed.get(word, word.term), *other_forms(word.phrase)) for word in words]
    if not query.is_sentence:
        for attempt in _attempts(passages, words, terms, unknown):
            if matches := passages.matching(attempt, scope):
                rungs = ranking.closeness(passages, attempt, matches)
                found = ranking.best_by_session(
                    passages, matches, rungs, limit, attempt, ranking.FEW_READS
                )
                return Ranking(found, attempt)
    terms = [pair for word, term in zip(words, terms, strict=True) for pair in _pairs(word, term)]
    terms = terms[:_MOST_TERMS]
    best = sorted(rescore(_by_evidence(passages, query, terms, scope)), reverse=True)[:limit]
    return Ranking([Found(*one, passages.events([one.id])[0]) for one in best], terms)


def _attempts(
    passages: Index, words: tuple[Word, ...], terms: list[Term], unknown: list[Word]
) -> Iterator[list[Term]]:
    yield terms
    if len(unknown) < len(words) <= _MOST_GUESSED and len(words) > 1:  # A slip can be a word too.
        yield [widened(passages, word) for word in words]
    if spaced := [word for word in words if len(word.parts) > 1 and word.typed.isascii()]:
        kept = [term for word, term in zip(words, terms, strict=True) if word not in spaced]
        yield kept + [(part,) for word in spaced for part in word.parts]


def _pairs(word: Word, term: Term) -> list[Term]:
    """A run of Chinese, Japanese or Korean is many words, and most of them have two letters."""
    if word.typed.isascii() or len(word.parts) < 3:
        return [term]
    return [(f"{a} {b}",) for a, b in zip(word.parts, word.parts[1:], strict=False)]


def _by_evidence(passages: Index, query: Query, terms: list[Term], scope: Scope) -> list[Scored]:
    """Score a session by its rare words as a whole, plus those in its best passage."""
    sizes = passages.sizes(scope)
    if not sizes:
        return []
    events = sum(sizes.values())
    whole: dict[int, float] = defaultdict(float)
    met: Counter[int] = Counter()
    own: dict[int, float] = defaultdict(float)
    around: dict[int, float] = defaultdict(float)
    details: dict[int, Match] = {}
    for term in terms:
        matches = passages.matching([term], scope)
        counts: dict[int, float] = defaultdict(float)
        rarity = _rarity(len(matches), events)
        reach: dict[int, float] = {}
        for match in matches:
            at, facet, size, _ = details[match[0]] = match
            worth = (1 + 2 * ranking.WEIGHT_OF[facet]) / (1 + size / 3000) ** 0.5
            counts[at >> SESSION_SHIFT] += worth
            own[at] += rarity * worth
            reach[at] = worth
        # A question and its answer stand next to each other, and share the words between them.
        for at, worth in reach.items():
            for beside in (at - 1, at + 1):
                if beside not in reach:
                    around[beside] += rarity * worth
        spread = _rarity(len(counts), len(sizes))
        for session, count in counts.items():
            length = 1 - _LENGTH_SHARE + _LENGTH_SHARE * sizes.get(session, 0) * len(sizes) / events
            whole[session] += spread * count * (_SATURATION + 1) / (count + _SATURATION * length)
        met.update(counts.keys())
    best: dict[int, tuple[float, int]] = {}
    for at, score in own.items():
        candidate = (score + _NEIGHBOUR_SHARE * around.get(at, 0), at)
        best[at >> SESSION_SHIFT] = max(candidate, best.get(at >> SESSION_SHIFT, candidate))
    enough = 1 if query.is_sentence else len(terms) / 2
    top_whole, top_passage = max(whole.values(), default=1), max(best.values(), default=(1, 0))[0]
    period, now = period_in(query.text), time.time()
    scored = []
    for session, (score, at) in best.items():
        if met[session] >= enough:
            moment = details[at][3]
            total = whole[session] / top_whole + _PASSAGE_SHARE * score / top_passage
            total += _PERIOD_SHARE * bool(period and period.holds(moment))
            total = 0.7 * total + 0.01 * ranking.freshness(moment, now)
            scored.append(Scored(total, at, details[at][1]))
    return scored


def _rarity(having: int, total: int) -> float:
    return math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5))
