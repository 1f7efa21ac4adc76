"""Adds meaning to a ranking by words: each score becomes a z-score, and the two are mixed."""

from collections import defaultdict
from collections.abc import Mapping
from math import tanh
from statistics import fmean, pstdev

from ropewalk import log
from ropewalk.errors import InputError
from ropewalk.search import embedder
from ropewalk.search.ranking import Scored
from ropewalk.search.vectors import PRECISION, Vectors
from ropewalk.store import Scope, Store
from ropewalk.store.entries import SESSION_SHIFT

_MEANING_SHARE = 0.4
_RUNNER_UP_SHARE = 1 / 3  # Of a session's similarity; the rest is its nearest text's.
_RELATED = 0.3  # A session with none of the words is no hit below this cosine.


def fused(store: Store, query: str, scope: Scope, by_words: list[Scored]) -> list[Scored]:
    """A score for each session that has the query's words or its meaning."""
    near = {one.id >> SESSION_SHIFT: one for one in _by_meaning(store, query, scope)}
    if not near:
        return by_words
    worded = {one.id >> SESSION_SHIFT: one for one in by_words}
    scores = {session: one.score for session, one in worded.items()}
    words = _z_scores(dict.fromkeys([*store.passages.sizes(scope), *near], 0.0) | scores)
    meanings = _z_scores({session: one.score for session, one in near.items()})
    found = []
    for session, word_score in words.items():
        # A session that is not embedded yet is judged by its words alone.
        meaning = meanings.get(session, word_score)
        related = session in near and near[session].score >= _RELATED
        if related or session in worded:
            by_meaning = related and (meaning > word_score or session not in worded)
            best = near[session] if by_meaning else worded[session]
            mixed = (1 - _MEANING_SHARE) * word_score + _MEANING_SHARE * meaning
            found.append(best._replace(score=1 + tanh(mixed / 4)))  # Below the ladder's next rung.
    return found


def _by_meaning(store: Store, query: str, scope: Scope) -> list[Scored]:
    """Each embedded session's nearest text. Nothing is embedded or downloaded for a search."""
    vectors = Vectors(store)
    if not vectors.exist():
        log.debug("search: nothing is embedded yet; run `ropewalk index`")
        return []
    try:
        embed = embedder.load(store.settings.semantic_model, store.home)
    except InputError as error:
        log.fault(store.home, "semantic search", str(error))
        return []
    import numpy

    wanted = embed(query)
    rows = vectors.within(embed.fingerprint, scope)
    matrix = numpy.frombuffer(b"".join(row[2] for row in rows), PRECISION).reshape(-1, len(wanted))
    sessions: dict[int, list[Scored]] = defaultdict(list)
    for (at, facet, _), cosine in zip(rows, (matrix @ wanted).tolist(), strict=True):
        sessions[at >> SESSION_SHIFT].append(Scored(cosine, at, facet))
    return [_nearest(sorted(texts, reverse=True)[:2]) for texts in sessions.values()]


def _nearest(pair: list[Scored]) -> Scored:
    first, second = pair[0], pair[-1]
    return first._replace(score=first.score + _RUNNER_UP_SHARE * (second.score - first.score))


def _z_scores(scores: Mapping[int, float]) -> dict[int, float]:
    mean, spread = fmean(scores.values()), pstdev(scores.values()) or 1
    return {session: (score - mean) / spread for session, score in scores.items()}
