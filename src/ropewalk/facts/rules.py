"""The person's standing instructions: their rules, conventions and corrections."""

import re
from collections.abc import Iterator
from itertools import islice

from ropewalk.actions import approved_plan
from ropewalk.events import Event, unframed
from ropewalk.facts import prose
from ropewalk.facts.cues import cues_of

_MAX_CHARS = 400
_TYPED = 1500
_RULE_HEADINGS = ("rule", "constraint", "requirement", "convention", "important")
_MAX_PROMPT = 40_000  # Beyond this it is a paste, whose two ends hold what the person typed.
_FILLERS = prose.word_set("ok okay please also and but so just then oh yes note important btw")
_PREFIX_OF_RULE = (
    *("always ", "never ", "don't ", "dont ", "do not ", "avoid ", "prefer ", "only use "),
    *("remember ", "stick to ", "stick with ", "stop using ", "no more ", "under no ", "rule "),
    *("i prefer ", "i don't want ", "i do not want ", "i always want ", "i never want "),
    *("you should ", "you must ", "you may not ", "you can't use ", "we must ", "we can't use "),
    *("we always ", "we never ", "we only ", "we prefer ", "we don't use ", "we do not use "),
    *("we no longer ", "our convention ", "our policy ", "our rule "),
)
_INSIDE_RULE = (
    *(" from now on ", " going forward ", " must ", " mustn't ", " off limits ", " at all times "),
    *(" should always ", " should never ", " should not ", " shouldn't ", " should only "),
    *(" sure to always ", " sure to never ", " sure you always ", " sure you never "),
    *(" is not allowed ", " are not allowed ", " is forbidden ", " are forbidden "),
)
_IDIOMS = (
    *(" never mind ", " don't worry ", " don't know ", " don't think ", " don't understand "),
    *(" don't see ", " don't care ", " don't have ", " don't get ", " must be a ", " must have "),
)
_CONVENTION = (
    r"(?:we (?:now |all )?)?(?:use|(?:deploy|release|publish|ship|branch)(?: \w+)? (?:only )?"
    r"(?:from|off|via|through|with))\s|we (?:now )?(?:deploy|release|keep|run|store|put|name) "
    r"|(?:keep|leave) .{1,80} (?:as is|as it is|alone|unchanged|untouched|under|below|free)\b"
    r"|keep (?!going|working|trying|it up)|make sure |(?:run|indent|format) .{1,60} (?:every|each) "
    r"|run .{1,60} before (?:commit|push|merg|you )"
)
_CORRECTION = (
    r"(?:ok\W+)?(?:no\s?[,.!:—-]|nope\b|actually\b|wait[,.!]|correction\b|wrong\b"
    r"|change (?:of|in) plans?|i (?:said|meant|told you)|that's (?:wrong|not)|not that)"
)
_PASSING = (" for now ", " this time ", " yet ", " right now ", " today ", " commit it ")
_GO_ON = prose.word_set(
    "continue go ahead on proceed try again retry yes no ok okay sorry thanks thank you please "
    "and commit push it that this the changes stop wait never mind i already done image good"
)
_RULE_INFIXES = (
    *(
        "ないでください",
        "ないこと",
        "必ず",
        "禁止",
        "ではなく",
        "하지 마",
        "지 말",
        "항상",
        "반드시",
    ),
    *("절대", "不要", "必须", "始终", "永远", "务必"),
)
_HANDING_OVER = (
    r"\b(?:look at|check|review|verify|read|summari[sz]e|translate|think of|here's|here is|got|get)"
    r"(?: (?:this|the following|the|this one))?(?: (?:\w+ )?(?:issue|report|comment|error|output"
    r"|log|page|doc|text|message|mail|post|review)s?)? ?:$"
)
_MOST_LEAD_INS = 5
_PASTED = r"^(?:[\[{<$]|\w*(?:[Ee]rror|ERROR|Exception|[Ww]arning)\b\S*:|\S+:\d+|at \S+ \(|E  )"


def instructions(prompt: Event, after_interrupt: bool = False) -> list[str]:
    """The sentences of a prompt that bind the agent from here on, word for word.

    Whatever the person says after stopping the agent, or while it works, is one of them.
    """
    if prompt.kind != "prompt" or approved_plan(prompt):
        return []
    found = classified(own_words(unframed(prompt.text)), steering=after_interrupt or prompt.queued)
    return list(dict.fromkeys(sentence for sentence, _ in found))


def own_words(prompt: str) -> str:
    """A prompt without the text that it hands over, as after "can you check this:"."""
    for lead_in in islice(re.finditer(r"(?m): *\r?$", prompt), _MOST_LEAD_INS):
        start = prompt.rfind("\n", 0, lead_in.start()) + 1
        sentence = "".join(prose.sentences(prompt[start : lead_in.end()].strip())[-1:])
        if re.search(_HANDING_OVER, sentence.lower()) or "hearsay" in cues_of(sentence):
            pasted, _, last = prompt[lead_in.end() :].strip().rpartition("\n\n")
            typed = last if pasted and "\n" not in last else ""
            return f"{prompt[: lead_in.end()]}\n\n{typed}"
    return prompt


def classified(text: str, steering: bool = False) -> Iterator[tuple[str, str]]:
    """Each instruction with its force: rule, convention, correction, steer or passing."""
    if len(text) > _MAX_PROMPT:
        text = f"{text[: _MAX_PROMPT // 2]}\n\n{text[-_MAX_PROMPT // 2 :]}"
    steering = steering and len(text) <= _MAX_CHARS
    found = list(prose.blocks(text))
    heading = ""
    for at, (shape, line) in enumerate(found):
        heading = line.lower() if shape == "heading" or line.endswith(":") else heading
        if shape not in ("paragraph", "item") or re.match(_PASTED, line):
            continue
        # The middle of a long prompt may be a pasted page, whose "must" is not the person's.
        typed = len(text) <= _TYPED or at in (0, len(found) - 1)
        typed = typed or any(word in heading for word in _RULE_HEADINGS)
        corrected = False
        for sentence in prose.sentences(line):
            correcting = bool(re.match(_CORRECTION, sentence.lower()))
            if force := _force(sentence, correcting or corrected, steering, typed):
                yield prose.shortened(sentence, _MAX_CHARS), force
            corrected = correcting and not force  # As in "No. It is 8081."


def _force(sentence: str, correcting: bool, steering: bool, typed: bool) -> str:
    plain = prose.without_code(sentence)
    said = prose.words(plain)
    if len(said) < 2 or _GO_ON.issuperset(said) or sentence.endswith((":", "、")):
        return ""
    spaced = f" {' '.join(said)} "
    clauses = [_clause(part) for part in re.split(r"[,;:(—]| - | but | and | so ", plain)]
    for idiom in _IDIOMS:
        clauses = [clause for clause in clauses if idiom not in f" {clause}"]
    if (
        any(clause.startswith(_PREFIX_OF_RULE) for clause in clauses)
        or (typed and any(part in f" {clause}" for clause in clauses for part in _INSIDE_RULE))
        or (not plain.isascii() and any(part in plain for part in _RULE_INFIXES))
    ):
        force = "rule"
    elif not typed:
        return ""
    elif correcting or " instead " in spaced or " rather than " in spaced:
        force = "correction"
    elif any(re.match(_CONVENTION, clause) for clause in clauses[:2]):
        force = "convention"
    elif steering:
        force = "steer"
    else:
        return ""
    if not cues_of(sentence).isdisjoint(("question", "hedge", "option")):
        return ""
    return "passing" if any(phrase in spaced for phrase in _PASSING) else force


def _clause(text: str) -> str:
    said = prose.words(text)
    start = next((at for at, word in enumerate(said) if word not in _FILLERS), len(said))
    return " ".join(said[start:]) + " "
