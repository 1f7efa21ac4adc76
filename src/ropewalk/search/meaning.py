"""Adds meaning to a ranking by words: each score becomes a z-score, and the two are mixed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import tanh
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from ropewalk import log
from ropewalk.errors import InputError
from ropewalk.search import embedder
from ropewalk.search.dates import period_in
from ropewalk.search.ranking import Scored
from ropewalk.store import Scope, Store
from ropewalk.store.entries import SESSION_SHIFT
from ropewalk.store.vectors import PRECISION, Vectors

_MEANING_SHARE = 0.35
_RUNNER_UP_SHARE = 1 / 3  # Of a session's similarity; the rest is its nearest text's.
_RELATED = 0.3  # A session with none of the words is no hit below this cosine.


class _Near(NamedTuple):
    """An embedded text, as it compares with the query."""

    score: float
    related: bool
    id: int
    facet: int


def fused(store: Store, query: str, scope: Scope, by_words: list[Scored]) -> list[Scored]:
    """A score for each session that has the query's words or its meaning."""
    near = {one.id >> SESSION_SHIFT: one for one in _by_meaning(store, query, scope)}
    if not near:
        return by_words
    worded = {one.id >> SESSION_SHIFT: one for one in by_words}
    scores = {session: one.score for session, one in worded.items()}
    words = _z_scores(dict.fromkeys([*store.passages.sizes(scope), *near], 0.0) | scores)
    meanings = _z_scores({session: one.score for session, one in near.items()})
    share = _MEANING_SHARE / (2 if period_in(query) else 1)  # A vector knows no dates.
    found = []
    for session, word_score in words.items():
        # A session that is not embedded yet is judged by its words alone.
        meaning = meanings.get(session, word_score)
        related = session in near and near[session].related
        if related or session in worded:
            by_meaning = related and (meaning > word_score or session not in worded)
            best = near[session] if by_meaning else worded[session]
            mixed = (1 - share) * word_score + share * meaning
            score = 1 + tanh(mixed / 4)  # Below the ladder's next rung.
            found.append(Scored(score, best.id, best.facet))
    return found


def _by_meaning(store: Store, query: str, scope: Scope) -> list[_Near]:
    """Each embedded session's nearest text. Nothing is embedded or downloaded for a search."""
    vectors = Vectors(store.database)
    if not vectors.exist():
        log.debug("search: nothing is embedded yet; run `ropewalk index`")
        return []
    try:
        embed = embedder.load(store.settings.semantic_model, store.home)
    except InputError as error:
        log.fault(store.home, "semantic search", str(error))
        return []
    if not (rows := vectors.within(embed.fingerprint, scope)):
        return []
    compared = _compared([vector for _, _, vector in rows], embed(query))
    sessions: dict[int, list[_Near]] = defaultdict(list)
    for (at, facet, _), (score, cosine) in zip(rows, compared, strict=True):
        sessions[at >> SESSION_SHIFT].append(_Near(score, cosine >= _RELATED, at, facet))
    return [_nearest(sorted(texts, reverse=True)) for texts in sessions.values()]


def _compared(vectors: list[bytes], wanted: Any) -> Iterator[tuple[float, float]]:
    """Each vector's cosine with `wanted`, without and with what all the vectors share.

    One project's texts all resemble each other. What is left without that tells them apart.
    """
    import numpy

    matrix = numpy.frombuffer(b"".join(vectors), PRECISION).reshape(len(vectors), -1).astype("f4")
    plain, mean = matrix @ wanted, matrix.mean(axis=0)
    matrix -= mean
    centred = matrix @ (wanted - mean) / (numpy.linalg.norm(matrix, axis=1) + 1e-6)
    return zip(centred.tolist(), plain.tolist(), strict=True)


def _nearest(texts: list[_Near]) -> _Near:
    first, second = texts[0].score, texts[:2][-1].score
    shown = next((text for text in texts if text.related), texts[0])
    return shown._replace(score=first + _RUNNER_UP_SHARE * (second - first))


def _z_scores(scores: Mapping[int, float]) -> dict[int, float]:
    mean, spread = fmean(scores.values()), pstdev(scores.values()) or 1
    return {session: (score - mean) / spread for session, score in scores.items()}
