"""The person's standing instructions: their rules, conventions and corrections."""

import re
from collections.abc import Container
from itertools import islice

from ropewalk.actions import approved_plan
from ropewalk.events import REF_LENGTH, Event, ref_number, unframed
from ropewalk.facts import prose
from ropewalk.facts.cues import cues_of

_MAX_CHARS = 400
_TYPED = 1500
_MOST_BURIED = 15  # With more rules than this, it is a guide that was pasted to be worked on.
_RULE_HEADINGS = ("rule", "constraint", "requirement", "convention", "important")
_MAX_PROMPT = 40_000  # Beyond this it is a paste, whose two ends hold what the person typed.
_FILLERS = prose.word_set("ok okay please also and but so just then oh yes note important btw")
_PREFIX_OF_RULE = (
    *("always ", "never ", "don't ", "dont ", "do not ", "avoid ", "prefer ", "only use "),
    *("remember ", "stick to ", "stick with ", "no more ", "under no ", "rule "),
    *("i prefer ", "i don't want ", "i do not want ", "i always want ", "i never want "),
    *("you should ", "you must ", "you may not ", "you can't use ", "we must ", "we can't use "),
    *("we always ", "we never ", "we only ", "we prefer ", "we don't use ", "we do not use "),
    *("ask me before ", "ask before ", "ask me first ", "check with me ", "hands off "),
    *("i'd rather you ", "i would rather you ", "whatever you do ", "you can use ", "you may use "),
    *("we no longer ", "our convention ", "our policy ", "our rule "),
)
_INSIDE_RULE = (
    r"\b(?:from now on|going forward|must|mustn't|off limits|at all times|shouldn't"
    r"|should (?:always|never|not|only)|sure (?:to|you) (?:always|never)"
    r"|(?:is|are) (?:not allowed|forbidden)|(?:has|have|needs?) to (?:be|stay|remain)) "
)
_FOR_GOOD = r" (?:always|never|from now on|going forward|at all times|under no|ever) "
_IDIOM = (
    r"\b(?:never mind|don't (?:worry|know|think|understand|see|care|have|get)|must (?:be a|have)) "
)
_CONVENTION = (
    r"(?:we (?:now |all )?)?(?:use(?! th(?:is|at|em|ese|ose) | it | my | the \w+ tool)"
    r"|(?:deploy|release|publish|ship|branch)(?: \w+)? (?:only )?"
    r"(?:from|off|via|through|with))\s|we (?:now )?(?:deploy|release|keep|run|store|put|name) "
    r"|(?:keep|leave) .{1,80} (?:as is|as it is|alone|unchanged|untouched|under|below|free)\b"
    r"|stop \w+ing |only (?:deploy|release|edit|change|touch|modify|push|merge|commit) "
    r"|(?:every|each|all) .{1,40} (?:needs?|should|gets?) |run (?:the )?tests with "
    r"|no (?!need|problem|idea|thanks|i |it |that )\w+ (?:in|on|for) "
    r"|keep (?!going|working|trying|it up)|make sure (?:you|to) "
    r"|(?:run|indent|format) .{1,60} (?:every|each) "
    r"|run .{1,60} before (?:commit|push|merg|you )"
)
_CORRECTION = (
    r"(?:ok\W+)?(?:no\s?[,.!:—-]|nope\b|actually\b|wait[,.!]|correction\b|wrong\b"
    r"|change (?:of|in) plans?|i (?:said|meant|told you)|that(?:'s| is) (?:wrong|not)|not that"
    r"|scratch that|make that \d|on second thought|update:|we(?:'ve)? changed our mind)"
)
# What is limited in time, sets the mode of one task, or points at something that is on the screen.
_PASSING = (
    r" (?:for now|this time|yet|right now|today|(?:do|try) (?:this|that|it)|give me|i did not) "
    r"|^ (?:it|this|that) "
    r"| (?:don't|dont|do not) (?:commit|push|edit|change|modify|write|make|implement|fix|touch|do)"
    r"(?: any| the)?(?: files?| code| changes| edits| anything| it| this| that)? (?:$|just |only )"
)
_POLITE = r" (?:can|could|would) you (?:please )?(?=(?:always|never|stop \w+ing) )"
_OBJECTING = ("negation", "should", "contrast", "duty", "intent")
_GO_ON = prose.word_set(
    "continue go ahead on proceed try again retry yes no ok okay sorry thanks thank you please "
    "and commit push it that this the changes stop wait never mind i already done image good"
)
_NUDGES = prose.word_set(
    "yes yeah yep y ok okay sure please go ahead on continue proceed do it that this them both "
    "all and now then try again retry resume carry keep going sounds looks good great lgtm "
    "thanks thank you the option first second a b c 1 2 3 fix with no next from where left off "
    "alright right fine cool nice perfect finish up at to me stopped were working work task rest"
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
_MOST_LEAD_INS, _LEAST_ID = 5, 8
# A line that a program printed: data, an error, a log, a table, help text or code.
_PASTED = (
    r"\s*(?:[\[{<$❯➜│]|\w*(?:[Ee]rror|ERROR|Exception|[Ww]arning)\b\S*:|\S+:\d+|at \S+ \(|E  "
    r'|"[^"]*": |File "|Traceback \(|[Uu]sage: |\d[\d/-]{5,9}[T ]\d\d:|(?:\w+ )?(?:WARN|ERR|INFO)\b'
    r"|--?\w[-\w, =<>]*  \S|(?:[-*] )?`[^`]+` [-–—] [A-Z]|}|.*(?:{|\);)\s*$"
    r"|[\w.]+ = \S|def \w+\(|\S+ @ \S+:\d|.*━━)"
)
_SHELL_PROMPTS = ("$ ", "❯ ", "➜ ", "Traceback (", "Usage: ", "usage: ")
_TASKS = prose.word_set(
    "add build create implement fix write make update change rename move remove delete refactor "
    "review check compare explain describe investigate analyse analyze look find show resolve "
    "handle revert undo debug summarise summarize generate list"
)
_AFTER_NOUN = prose.word_set("in of is was has must should fails failed")  # "Build fails when..."
_BEFORE_TASK = _FILLERS | prose.word_set(
    "now next first finally no actually great thanks can could would you let's lets we i i'd "
    "want need like to go ahead help me"
)
# What shows that a correction says how things are to be, and not only what was meant just now.
_SETTING = prose.word_set("is are be use we all only not don't should instead plan correction from")


def instructions(prompt: Event, after_interrupt: bool = False) -> list[str]:
    """The sentences of a prompt that bind the agent from here on, word for word.

    Whatever the person says after stopping the agent, or while it works, is one of them.
    """
    if prompt.kind != "prompt" or approved_plan(prompt):
        return []
    found = classified(own_words(unframed(prompt.text)), steering=after_interrupt or prompt.queued)
    return list(dict.fromkeys(sentence for sentence, _ in found))


def names_no_task(prompt: str, known: Container[str]) -> bool:
    """Whether a prompt holds only urging, and `known` instructions that ask for no new work."""
    said = [sentence for _, line in prose.blocks(prompt) for sentence in prose.sentences(line)]
    return bool(said) and all(
        is_nudge(sentence) or (sentence in known and not task_verb(sentence)) for sentence in said
    )


def is_nudge(text: str) -> bool:
    """Whether a text only agrees, or urges the agent on."""
    return len(text) < 80 and _NUDGES.issuperset(prose.words(text))


def task_verb(sentence: str) -> str:
    """The verb with which a sentence asks for a piece of work, or ""."""
    start = sentence[:100].lower()
    said = [word for word in prose.words(start) if word not in _BEFORE_TASK]
    if said[:2] in (["make", "sure"], ["make", "that"]):
        said = said[2:] if said[3:4] in (["a"], ["an"]) else []
    if not said or said[0] not in _TASKS or not _AFTER_NOUN.isdisjoint(said[1:2]):
        return ""
    return "" if f"{said[0]}:" in start or "no need" in start else said[0]


def own_words(prompt: str) -> str:
    """A prompt with what was pasted into it marked as quoted, or left out."""
    text = _without_handed_over(prompt)
    if len(text) > _MAX_PROMPT:
        text = f"{text[: _MAX_PROMPT // 2]}\n\n{text[-_MAX_PROMPT // 2 :]}"
    lines = without_recalled(text).split("\n")
    pasted = running = False
    for at, line in enumerate(lines):
        # Output runs on to the next empty line, and a message over its indented lines.
        running = bool(line.strip()) and (running or line.startswith(_SHELL_PROMPTS))
        pasted = running or (pasted and line[:1].isspace()) or _is_output(line[:300])
        if pasted:
            lines[at] = _quoted(line)
    return "\n".join(lines)


def _is_output(line: str) -> bool:
    columns = [part for part in line.split("  ") if part and part[-1] not in ".!?:"]
    return len(columns) > 3 or bool(re.match(_PASTED, line))


def without_recalled(text: str) -> str:
    """A text with ropewalk's own listings in it marked as quoted. Their refs give them away."""
    lines = text.split("\n")
    entry = document = False
    for at, line in enumerate(lines):
        cites = _cites(line)
        document = document or (cites and line.startswith("## "))  # What `show` prints.
        if line.count(" · ") > 1:  # The line under a title.
            cites, title = True, max(0, at - 1 - (not lines[at - 1].strip()))
            lines[title] = _quoted(lines[title])
        entry = cites or (entry and line.startswith("  "))
        if entry or document:
            lines[at] = _quoted(line)
    return "\n".join(lines)


def _quoted(line: str) -> str:
    return line if line.lstrip().startswith(("```", "~~~")) else f">{line}"


def _cites(line: str) -> bool:
    """Whether a line has a ref, or is a row that starts with an id."""
    if "]" not in line and "  " not in line and ", ref " not in line:
        return False
    marked = [part.partition("]")[0] for part in line.split("[")[1:]]
    marked += [part[:REF_LENGTH] for part in line.split(", ref ")[1:]]
    first, gap, _ = line.partition("  ")
    return any(ref_number(one) is not None for one in marked) or (
        bool(gap) and len(first) >= _LEAST_ID and not first.strip("0123456789abcdef-")
    )


def _without_handed_over(prompt: str) -> str:
    """Without the text that follows a lead-in such as "can you check this:"."""
    for lead_in in islice(re.finditer(r"(?m): *\r?$", prompt), _MOST_LEAD_INS):
        start = prompt.rfind("\n", 0, lead_in.start()) + 1
        sentence = "".join(prose.sentences(prompt[start : lead_in.end()].strip())[-1:])
        if re.search(_HANDING_OVER, sentence.lower()) or "hearsay" in cues_of(sentence):
            pasted, _, last = prompt[lead_in.end() :].strip().rpartition("\n\n")
            typed = last if pasted and "\n" not in last else ""
            return f"{prompt[: lead_in.end()]}\n\n{typed}"
    return prompt


def classified(text: str, steering: bool = False) -> list[tuple[str, str]]:
    """Each instruction with its force.

    That is `law` (always, never), `rule`, `aside` (said while steering, or deep in a long prompt)
    or `passing` (for the task at hand only).
    """
    steering = steering and len(text) <= _MAX_CHARS
    blocks = list(prose.blocks(text))
    found, heading = [], ""
    for at, (shape, line) in enumerate(blocks):
        heading = line.lower() if shape == "heading" or line.endswith(":") else heading
        if shape not in ("paragraph", "item"):
            continue
        # The middle of a long prompt may be a pasted page, whose "must" is not the person's.
        buried = len(text) > _TYPED and 0 < at < len(blocks) - 1
        wary = buried and not any(word in heading for word in _RULE_HEADINGS)
        corrected = False
        for sentence in prose.sentences(line):
            correcting = bool(re.match(_CORRECTION, sentence.lower()))
            if force := _force(sentence, correcting or corrected, steering, wary):
                found.append((prose.shortened(sentence, _MAX_CHARS), force, buried))
            corrected = correcting and not force  # As in "No. It is 8081."
    is_guide = sum(buried for _, _, buried in found) > _MOST_BURIED
    return [
        (sentence, "aside" if buried and force != "passing" else force)
        for sentence, force, buried in found
        if not (buried and is_guide)
    ]


def _force(sentence: str, correcting: bool, steering: bool, wary: bool) -> str:
    plain = prose.without_code(sentence)
    said = prose.words(plain)
    if len(said) < 2 or _GO_ON.issuperset(said) or sentence.endswith((":", "、")):
        return ""
    spaced = f" {' '.join(said)} "
    clauses = [_clause(part) for part in re.split(r"[,;:(—]| - | but | and | so ", plain)]
    clauses += [spaced[polite.end() :]] if (polite := re.match(_POLITE, spaced)) else []
    clauses = [clause for clause in clauses if not re.search(_IDIOM, clause)]
    if (
        any(clause.startswith(_PREFIX_OF_RULE) for clause in clauses)
        or (not wary and any(re.search(_INSIDE_RULE, clause) for clause in clauses))
        or (not plain.isascii() and len(said) > 2 and any(part in plain for part in _RULE_INFIXES))
    ):
        force = "law" if re.search(_FOR_GOOD, spaced) else "rule"
    elif wary:
        return ""
    elif any(re.match(_CONVENTION, clause) for clause in clauses[:2]):
        force = "passing" if _names_code(sentence) else "rule"
    elif correcting or _sets_right(plain, said):
        sets = not _SETTING.isdisjoint(said) or any(map(str.isdigit, said))
        passes = task_verb(sentence) or " i mean" in spaced or " can you " in spaced
        passes = passes or _names_code(sentence)
        force = "rule" if sets and not passes else "passing"
    elif steering or " instead " in spaced or " rather than " in spaced or " make sure " in spaced:
        force = "aside"
    else:
        return ""
    cues = cues_of(sentence)
    if polite:
        cues.discard("question")
    if not cues.isdisjoint(("question", "hedge", "option")):
        return ""
    if force == "aside" and (cues.isdisjoint(_OBJECTING) or "fault" in cues or "problem" in said):
        return "passing"  # Only the next thing to do.
    return "passing" if force != "law" and re.search(_PASSING, spaced) else force


def _names_code(sentence: str) -> bool:
    """Whether it names a function or a class, as "use `get_head` there" does of one edit."""
    names = (span for span in prose.code_spans(sentence) if span.isidentifier())
    return any(not name.isupper() and ("_" in name or not name[1:].islower()) for name in names)


def _sets_right(plain: str, said: list[str]) -> bool:
    """Whether it is as short and firm as "the port is 8081, not 8080" or "tabs, not spaces"."""
    firm = len(said) == 3 or "is" in said or "be" in said
    return ", not " in plain and len(said) <= 10 and firm


def _clause(text: str) -> str:
    said = prose.words(text)
    start = next((at for at, word in enumerate(said) if word not in _FILLERS), len(said))
    return " ".join(said[start:]) + " "
