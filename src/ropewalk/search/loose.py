"""The ladder's lower rungs, for typos and for questions that no passage repeats."""

from collections.abc import Iterator

from ropewalk.search import evidence, ranking
from ropewalk.search.index import Index
from ropewalk.search.query import Query, Word
from ropewalk.search.ranking import Found, Ranking, Rescore
from ropewalk.search.variants import widened
from ropewalk.search.verbs import other_forms
from ropewalk.store.passages import Scope, Term

_MOST_GUESSED = 4  # Each guessed word costs hundreds of look-ups.
_MOST_TERMS = 24


def rank(
    passages: Index, query: Query, scope: Scope, limit: int, rescore: Rescore, filling: bool
) -> Ranking:
    """The words as they may have been meant, and then as many of them as a session has.

    When `filling` up a list of closer hits, a session needs every word of a short query.
    """
    words = query.subject
    unknown = [word for word in words if not passages.known(word.term)][:_MOST_GUESSED]
    guessed = {word: widened(passages, word) for word in unknown}
    terms = [(*guessed.get(word, word.term), *other_forms(word.phrase)) for word in words]
    respelling = not (query.is_sentence or filling)
    if respelling and unknown:
        mended = _together(passages, terms, scope, limit, anywhere=True)
        if mended.found:
            return mended
    pairs = [pair for word, term in zip(words, terms, strict=True) for pair in _pairs(word, term)]
    del pairs[_MOST_TERMS:]
    sessions = evidence.weigh(passages, query.text, pairs, scope)
    doubtful = all(one.met < len(pairs) for one in sessions)
    attempts = _respellings(passages, words, terms, doubtful) if respelling else ()
    respelt = (_together(passages, attempt, scope, limit) for attempt in attempts)
    closer = next((one for one in respelt if one.found), Ranking([], []))
    enough = 1 if query.is_sentence else len(pairs) if filling else len(pairs) / 2
    scored = [one.scored for one in sessions if one.met >= enough]
    best = sorted(scored if filling and not query.is_sentence else rescore(scored), reverse=True)
    found = [Found(*one, passages.events([one.id])[0]) for one in best[:limit]]
    return closer.followed_by(Ranking(found, pairs), limit)


def _together(
    passages: Index, terms: list[Term], scope: Scope, limit: int, anywhere: bool = False
) -> Ranking:
    """The sessions with a passage that meets all the terms, close together or `anywhere`."""
    matches = passages.matching(terms, scope)
    rungs = dict.fromkeys((match[0] for match in matches if anywhere), ranking.ALL_WORDS)
    rungs |= ranking.closeness(passages, terms, matches)
    kept = [match for match in matches if match[0] in rungs]
    found = ranking.best_by_session(passages, kept, rungs, limit, terms, ranking.FEW_READS)
    return Ranking(found, terms)


def _respellings(
    passages: Index, words: tuple[Word, ...], terms: list[Term], doubtful: bool
) -> Iterator[list[Term]]:
    if doubtful and 1 < len(words) <= _MOST_GUESSED:  # A slip can be a word too.
        yield [widened(passages, word) for word in words]
    if spaced := [word for word in words if len(word.parts) > 1 and word.typed.isascii()]:
        kept = [term for word, term in zip(words, terms, strict=True) if word not in spaced]
        yield kept + [(part,) for word in spaced for part in word.parts]


def _pairs(word: Word, term: Term) -> list[Term]:
    """A run of Chinese, Japanese or Korean is many words, and most of them have two letters."""
    if word.typed.isascii() or len(word.parts) < 3:
        return [term]
    return [(f"{a} {b}",) for a, b in zip(word.parts, word.parts[1:], strict=False)]
