"""What a diagnosis blames, and whether a later remark takes that back."""

import re
from functools import lru_cache
from typing import NamedTuple

from ropewalk.facts import prose
from ropewalk.facts.claims import terms_of

_FAULT = r"(?:root )?(?:cause|bug|problem|issue|culprit)"
_BLAMING = (
    rf"\b(?:{_FAULT}(?: (?:is|was)|:)|caused by|because|due to|c[ao]mes? from) ([^.;]{{1,100}})"
)
# What stands before one of these, or after one of the next, is found not guilty.
_SOUND = (
    r" (?:(?:is|was|are|were|looks|turn(?:s|ed) out to be) "
    r"(?:actually |really |perfectly |completely |totally |entirely )?"
    r"(?:fine|ok|okay|correct|right|valid|innocent|healthy|unrelated|a red herring|working"
    r"|\w+ (?:properly|correctly))\b|checks? out\b|(?:exists?|works?|ran) after all\b"
    r"|(?:actually )?work(?:s|ed)? (?:fine|correctly|properly|as (?:expected|intended))"
    rf"|(?:is|was|are|were)(?: not|n't) (?:actually )?"
    rf"(?:the {_FAULT}|broken|at fault|to blame|involved|related|responsible)"
    r"|ha(?:s|d|ve) nothing to do with|do(?:es)?(?: not|n't) matter|makes no difference)"
)
_CLEARING = (
    r"\b(?:wrong about|ruled? out|there(?: is|'s| was) no|nothing wrong with|nothing to do with"
    r"|not caused by"
    r"|(?:it|problem|bug|issue|cause)(?:'s not| (?:is|was)(?: not|n't))(?: in)?|not(?= the )) "
    r"((?:[\w'`-]+ ?){1,4})"
)
_RETRACTING = (
    rf"\b(?:real|actual|true) {_FAULT}(?: (?:is|was)\b|:)|\bi misdiagnosed\b"
    r"|\b(?:diagnosis|theory|guess|hypothesis|assumption) was (?:wrong|incorrect|mistaken)"
    r"|\b(?:i was (?:wrong|mistaken)|my mistake|scratch that|correction)[.:,;]"
    rf"|\b(?:that|this|it)(?:'s not| (?:is|was)(?: not|n't)) (?:it|the {_FAULT})(?:[.:,;]|$)"
    r"|\bcan't be (?:it|that)\b"
)
_HINTS = prose.word_set(
    "fine ok okay correct innocent healthy unrelated herring working correctly properly expected "
    "intended not isn't wasn't aren't weren't nothing wrong rule ruled real actual true "
    "misdiagnosed incorrect mistaken mistake scratch correction no checks check valid right "
    "after matter can't difference involved"
)
_REPAIRED = r"\b(?:fix(?:ed|es)|the fix|resolved|solved|now|again|no longer|any ?more)\b"
_SUPPOSING = r"^[^.;]*\b(?:if|whether|sure|ensure|verify|until|once|unless|don't think) "
_LACKING = r"\b(?:no|missing|without|lacks?)\b"
_IDLE = frozenset(("after", "all", "itself", "turn", "out", "here", "check"))


class Verdict(NamedTuple):
    """What a remark says of earlier diagnoses."""

    acquitted: tuple[frozenset[str], ...] = ()  # The terms of each thing that is not at fault.
    retracts: bool = False  # It withdraws the last diagnosis, without having to name it.


@lru_cache(maxsize=64)  # A remark is held against several diagnoses.
def verdict_of(text: str) -> Verdict:
    """That a thing works once it has been repaired acquits nothing."""
    if _HINTS.isdisjoint(prose.words(text)):
        return Verdict()
    text = text.lower().replace("’", "'")
    if re.search(_SUPPOSING, text):
        return Verdict()
    retracts = bool(re.search(_RETRACTING, text))
    repaired = re.search(_REPAIRED, text)
    clearings = re.finditer(_CLEARING, text)
    named = [one[1].split(" and ")[0] for one in clearings if not (repaired and " no " in one[0])]
    for found in re.finditer(_SOUND, text):
        before = re.split(r"[.,;:—] | (?:and|but|that|so|the|my|our) ", text[: found.start()])[-1]
        if not repaired or repaired.start() > found.end() + 8:
            named.append(before)
    acquitted = (terms_of(name) - _IDLE for name in named)
    return Verdict(tuple(filter(None, acquitted)), retracts)


def blamed(text: str) -> frozenset[str]:
    """The terms of what a diagnosis gives as the cause; none once it reports a repair too."""
    text = text.lower()
    found = re.search(_BLAMING, text)
    if not found or re.search(r"\b(?:fixed|resolved|solved)\b", text):
        return frozenset()
    return terms_of(re.split(r", (?:not|so|which) ", found[1])[0])


def refutes(remark: str, diagnosis: str, one_session: bool) -> bool:
    """Whether a remark acquits what a diagnosis blamed.

    In another session, "the cache is fine" alone leaves standing what once *was* a cause.
    """
    verdict = verdict_of(remark)
    if not any(thing <= blamed(diagnosis) for thing in verdict.acquitted):
        return False
    if re.search(r"\bthere\S* (?:\w+ )?no\b", remark.lower()) and re.search(_LACKING, diagnosis):
        return False  # "There is no index" bears out "a missing index".
    if not one_session and re.search(r"\b(?:was|were)\b", diagnosis):
        return verdict.retracts or "wrong" in remark or bool(blamed(remark))
    return True
