"""Tells whether two facts say the same thing, or whether one takes the other's place.

Both tests lean towards "no": two facts listed where one would do is the smaller harm.
"""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

from ropewalk.facts import prose

_NEGATIONS = prose.word_set(
    "not never don't dont doesn't isn't aren't wasn't can't cannot mustn't shouldn't avoid stop "
    "longer"
)
_FILLERS = prose.word_set(
    "a an the no ok okay actually now please we i you our my let's we'll i'll we're we've will "
    "should must always do does only just instead correction remember that have has been it its "
    "wait sorry so and update note got understood noted sure can may make"
)
_STOP = (
    _FILLERS
    | _NEGATIONS
    | prose.word_set(
        "is are was were be of to in on at by for with from as or but this these those which when "
        "if then than there their they into because since also s use"
    )
)
# What follows one of these is a value, of which a thing has one at a time.
_SETTERS = prose.word_set("use is are was be prefer port version called named")
_PLACES = prose.word_set("from to on in at via with")
_CHOICE = prose.word_set("decided decision chose agreed opted switched going went uses using")
_FAULTS = prose.word_set("bug cause problem issue fix error")
_CHOOSING = (
    r"\b(?:(?:decided|agreed|chose|opted) to (?:use|go with|switch to)|(?:go|going|went) with"
    r"|(?:switch\w{0,3}|mov\w{1,3}|migrat\w{1,3}) to"
    r"|settled on|decided on|chose(?! to)|uses|using)\b"
)
_ASIDES = (
    r"\b(?:from now on|going forward|any ?more|as of (?:today|now)"
    r"|(?:decided|agreed) (?:to|that)|decision:)"
)
_LEAD_IN = r"^(?:[\w' ]{1,30}: |(?:on second thoughts?|scratch that|that(?:'s| is) wrong)\W+)"
_DROPPED = (
    r"(?:\binstead of|\brather than|, not|\bno longer use|\bdecided against|\baway from"
    r"|\b(?:dropp(?:ed|ing)|ditch\w*|^forget)) ((?:(?!in favo)[\w./`-]+ ?){1,3})"
    r"|\b(?:switch|mov|migrat|chang)\w{0,3} (?:\w+ ){0,3}?from ((?:[\w./`-]+ ){1,3}?)to\b"
    r"|\breplac\w{1,3} ((?:[\w./`-]+ ){1,3}?)with\b"
)
_CORRECTING = prose.word_set("actually wrong real really instead correction not")
# A "now" that opens a sentence only moves on to the next task.
_REVISING = (
    r"^(?:no\b|wait\b|update:|new \w+:)|\b(?:actually|correction|wrong|instead|no longer|any ?more"
    r"|from now on|going forward|as of|change (?:of|in) plans?|changed \w+ minds?|scratch that"
    r"|second thoughts?|switch(?:ed|ing)?)\b|(?<=\w )(?<!ok )(?<!for )(?<!and )now\b"
)
# "Backend: use Go" has a scope, where these only lead in.
_LABELS = prose.word_set(
    "update change changed correction decision new thought thoughts scratch wrong"
)
_STATING = prose.word_set("we we're our is are rule")
_ADDING = prose.word_set("also too additionally well")
_SEVERAL = prose.word_set("test support")  # On Linux, and on Windows as well.
_REPEATABLE = prose.word_set("always run check")
_IDLE = _STOP | {"go", "goe", "out"}
_SHORT = 200
_MAX_CLAIM, _MAX_VALUE = 10, 3


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """A word without its commonest endings."""
    if len(word) > 3 and word not in _STOP:
        for ending in ("ing", "ed", "es", "s", "e"):
            if word.endswith(ending) and len(word) - len(ending) > 2:
                return word.removesuffix(ending)
    return word


_DURATIONS = frozenset(map(stem, ("ms", "second", "minute", "hour", "day", "week")))
# Tools that do one job, so that choosing one drops the other even if the job is not named.
_ALTERNATIVES = [
    frozenset(map(stem, group.split()))
    for group in (
        "sqlite postgres postgresql mysql mariadb mongodb",
        "npm yarn pnpm bun",
        "pip poetry uv pipenv",
        "pytest unittest",
        "jest vitest mocha",
        "tabs spaces",
        "redis memcached valkey",
        "kafka rabbitmq nats sqs",
        "rest graphql grpc",
        "react vue svelte angular",
        "redux zustand mobx",
        "flask django fastapi",
        "webpack vite parcel",
        "aws gcp azure",
    )
]


def terms_of(text: str) -> frozenset[str]:
    """The stems of the words that say what a text is about."""
    return frozenset(map(stem, set(prose.words(text)) - _STOP - _CHOICE))


class Claim(NamedTuple):
    """A short clause, without its reason and its ways of speaking."""

    words: tuple[str, ...]
    negative: bool
    dropped: frozenset[str]  # What it names as given up.
    repeatable: bool  # It can hold for several places or ways at once.


class Reading:
    """A fact's text in the forms that are compared."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._words = set(prose.words(text))
        self.terms = frozenset(map(stem, self._words - _STOP - _CHOICE))
        self.negative = not _NEGATIONS.isdisjoint(self._words)

    @cached_property
    def claims(self) -> list[Claim]:
        """Those of a short text; of a long one, only a choice that it opens with."""
        text = self.text.lower()
        if len(text) <= _SHORT:
            said = prose.sentences(text)[:3]
        else:
            said = prose.sentences(text)[: not _CHOICE.isdisjoint(self._words)]
            said = [sentence for sentence in said if re.search(_CHOOSING, sentence)]
        clauses = [part for sentence in said for part in re.split(r"; |, (?=we\b)", sentence)]
        return [claim for part in clauses if (claim := _claim(part))]

    @property
    def related(self) -> frozenset[str]:
        """The terms by which to look for a twin or a rival."""
        return self.terms.union(*(group for group in _ALTERNATIVES if group & self.terms))

    def repeats(self, other: "Reading") -> bool:
        """Whether the two say the same. A short text may add words but not change one."""
        shared = len(self.terms & other.terms)
        fewer, more = sorted((len(self.terms), len(other.terms)))
        if fewer < 12:
            return shared == fewer > 0 and 2 * shared >= more and self.negative == other.negative
        if shared < 0.75 * fewer or 2 * shared < more:
            return False
        apart = (self.terms - other.terms, other.terms - self.terms)
        return not all(any(map(str.isdigit, terms)) for terms in apart)

    @property
    def revises(self) -> bool:
        """Whether it says that things are otherwise now. "Deploy to staging now" is only a task."""
        stating = not _STATING.isdisjoint(self._words)
        return self._revising and any(stating or claim.dropped for claim in self.claims)

    @cached_property
    def _revising(self) -> bool:
        return bool(re.search(_REVISING, self.text.lower()))

    @property
    def chooses(self) -> bool:
        """Whether it picks a thing to use, and one whose rivals are not known."""
        picks = any(claim.words[:1] == ("use",) and not claim.negative for claim in self.claims)
        return picks and self.related == self.terms

    @property
    def swaps(self) -> bool:
        """Whether it picks a thing "instead", and leaves unsaid for what, and in place of what."""
        bare = all(not claim.dropped and not _scope(claim) for claim in self.claims)
        return "instead" in self._words and self.chooses and bare

    def overrides(self, earlier: "Reading") -> bool:
        """Whether this, said later, leaves the earlier text no longer true."""
        correcting = not _CORRECTING.isdisjoint(self._words)
        return _ADDING.isdisjoint(self._words) and any(
            _overrides(new, old, correcting, self._revising)
            for new in self.claims
            for old in earlier.claims
        )


def _claim(clause: str) -> Claim | None:
    if (lead := re.match(_LEAD_IN, clause)) and not _LABELS.isdisjoint(prose.words(lead[0])):
        clause = clause[lead.end() :]
    clause = re.split(r" (?:because|since|as it|so that|[—-]) |, (?:so|which|as) ", clause)[0]
    if clause.count(" ") > 2 * _MAX_CLAIM:
        return None
    dropped: frozenset[str] = frozenset()
    if found := re.search(_DROPPED, clause):
        named = prose.words(found[found.lastindex or 0].partition(" for ")[0])
        dropped = frozenset(stem(word) for word in named if word not in _STOP)
        kept = found[0][found[0].find(" for ") :] if " for " in found[0] else ""
        verb = "" if found[1] else " use "
        clause = f"{clause[: found.start()]}{verb}{kept} {clause[found.end() :]}"
    said = prose.words(re.sub(_ASIDES, "", re.sub(_CHOOSING, "use", clause)))
    words = tuple(stem(w) for w in said if w not in _FILLERS and w not in _NEGATIONS)
    if len(words) > _MAX_CLAIM or not (len(words) > 1 or dropped):
        return None
    return Claim(
        words, not _NEGATIONS.isdisjoint(said), dropped, not _REPEATABLE.isdisjoint(said[:2])
    )


def _overrides(new: Claim, old: Claim, correcting: bool, revising: bool) -> bool:
    if new.words == old.words:
        return new.negative != old.negative
    if old.negative:
        return False  # Prohibitions add up.
    if new.dropped and new.dropped <= set(old.words):
        before = old.words[: min(map(old.words.index, new.dropped))]
        scopes = {_scope(new), _scope(old)} - {()}
        return bool(before) and before[-1] in _SETTERS | _PLACES and len(scopes) < 2
    unscoped = old.words[: len(old.words) - len(_scope(old))]
    if new.negative:
        return new.words == unscoped  # "We don't use Redis" ends its use for anything.
    if revising and _rivals(set(new.words) ^ set(unscoped)):
        return True
    if not revising and not _SEVERAL.isdisjoint(old.words[:1]) and _SETTERS.isdisjoint(old.words):
        return False
    if _other_number(new.words, old.words):
        return True
    new = _in_words_of(old, new)
    if new.words[:1] != old.words[:1]:
        return False
    return _other_value(new, old, correcting, revising)


def _in_words_of(old: Claim, new: Claim) -> Claim:
    """Reword "uploads are stored in X" as "store uploads in X", if the old claim has it so."""
    ours, theirs = (
        next((at for at, word in enumerate(claim.words) if word in _PLACES), 0)
        for claim in (new, old)
    )
    if (
        ours
        and theirs
        and set(new.words[:ours]) - _IDLE == set(old.words[:theirs]) - _IDLE != set()
    ):
        return new._replace(words=old.words[:theirs] + new.words[ours:])
    return new


def _rivals(values: set[str]) -> bool:
    return len(values) > 1 and any(values <= group for group in _ALTERNATIVES)


def _other_number(new: tuple[str, ...], old: tuple[str, ...]) -> bool:
    """Whether the two give one thing different numbers, in whatever order of words."""
    ours, theirs = set(new) - _STOP - _DURATIONS, set(old) - _STOP - _DURATIONS
    differing = ours ^ theirs
    return (
        len(old) > 2  # "Bug 3" and "bug 6" are two things.
        and len(ours - theirs) == len(theirs - ours) == 1
        and all(word[0].isdigit() for word in differing)
        and bool(ours & theirs)
    )


def _scope(claim: Claim) -> tuple[str, ...]:
    return claim.words[claim.words.index("for") :] if "for" in claim.words else ()


def _other_value(later: Claim, earlier: Claim, correcting: bool, revising: bool) -> bool:
    """Whether the two are one sentence but for the value that they set."""
    new, old = later.words, earlier.words
    start = _shared_start(new, old)
    end = _shared_start(new[start:][::-1], old[start:][::-1])
    ours, theirs = set(new[start : len(new) - end]), set(old[start : len(old) - end])
    if not (ours and theirs) or ours & theirs or max(len(ours), len(theirs)) > _MAX_VALUE:
        return False
    frame = {*new[:start], *new[len(new) - end :]} - _STOP
    if not frame:
        return _rivals(ours | theirs)
    if frame <= set(map(stem, _FAULTS | {"root"})):
        return correcting  # One session can find two bugs.
    setter = new[start - 1]
    # After "use tabs", "in Go" is where the rule holds, not what it sets.
    sets = setter in _SETTERS or (setter in _PLACES and "use" not in new[:start])
    values = ours | theirs
    if setter in _PLACES - {"from"} and (setter == "with" or later.repeatable):
        sets = sets and (revising or _rivals(values))
    return (sets and not values & _STOP) or all(word[0].isdigit() for word in values)


def _shared_start(one: tuple[str, ...], two: tuple[str, ...]) -> int:
    pairs = enumerate(zip(one, two, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(two)))
