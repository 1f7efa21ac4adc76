"""What is known about a folder that will still be true, clear and useful in half a year."""

import posixpath
import re
from collections.abc import Iterator

from ropewalk import facts, working
from ropewalk.redact import redact
from ropewalk.workflow import instructions
from ropewalk.workflow.checkout import lineage
from ropewalk.workflow.markdown import one_line
from ropewalk.workflow.workfile import DECISIONS, LEARNINGS, commonest_folder, without_ref
from ropewalk.workflow.workspace import Workspace

MAX_CHARS = 300

_RECENT_WORK, _MOST_FACTS = 20, 400
# What ties a sentence to its moment, or to the sentences around it.
_PASSING = (
    r"(?i)\b(?:now|today|tomorrow|yesterday|currently|yet|already|still|temporar\w+|wip|todo|here"
    r"|this (?!project|repo|codebase|folder|directory|module|package)|these|let me|let's"
    r"|i(?! (?:always|never|prefer|don't want))(?![\w/.])|was|were|verified|confirmed|step \d)\b"
    r"|^\W*(?:no|ok|it|its|that|they|so|but|actually|then|done|problem|fix|\w+(?<!decid)ed)\b"
    r"|[?:…]$|:\d{1,5}[`)\]-]|#\d|://|\[REDACTED"
)
_RULE = r"(?i)\b(?:must|never|always|don't|do not|silently|beware)\b"
_REASON = r"(?i)\b(?:because|otherwise|so that|to avoid|unless|requires?|cannot|can't)\b"


def known_about(space: Workspace, folder: str) -> Iterator[str]:
    """What the archive and the work files know about a folder, best first."""
    checkout = space.checkout
    homes: dict[str, str] = {}

    def belongs(text: str, otherwise: str) -> bool:
        """Whether this folder's file is the nearest to what the text is about."""
        named = [posixpath.dirname(path) for path in checkout.named(text)]
        above = lineage(posixpath.commonpath(named) if named else otherwise)
        below = above[len(lineage(folder)) :]
        return folder in above and not any(instructions.present(checkout, one) for one in below)

    def home_of(session: str) -> str:
        if session not in homes:
            changed = working.tracker(space.store, session).changed if session else []
            homes[session] = commonest_folder(
                filter(None, (checkout.relative(f.path) for f in changed))
            )
        return homes[session]

    known = facts.facts(space.store, space.project, branch=checkout.branch, history=True)
    for fact in known[:_MOST_FACTS]:
        text = checkout.portable(one_line(fact.text))
        if fact.status == "active" and _is_lasting(fact, text):
            # A person's rule that names no place is for the whole project.
            general = fact.kind == "constraint" or checkout.named(text)
            if belongs(text, "" if general else home_of(fact.session)):
                yield text
    for work in space.recent(_RECENT_WORK):
        for text in (*work.current(DECISIONS), *work.current(LEARNINGS)):
            # One with a ref is a fact, and was judged above if this archive has it.
            judged = any(fact.ref and f"(ref {fact.ref})" in text for fact in known)
            text = redact(without_ref(text))
            if (
                not judged
                and _is_timeless(text)
                and _has_cue(text)
                and belongs(text, work.main_folder())
            ):
                yield text


def _is_lasting(fact: "facts.Fact", text: str) -> bool:
    """Reading the code would not tell a rule, a reason or a trap."""
    if fact.origin == "added":
        return len(text) <= MAX_CHARS
    repeated = len({source.session for source in fact.sources}) > 1
    if not repeated and fact.origin != "reply" and fact.importance not in ("critical", "high"):
        return False  # The orders and the plan for one task.
    if repeated or fact.kind == "constraint":
        return _is_timeless(text)
    if fact.kind == "error_solution" or fact.origin == "plan" or fact.importance == "low":
        # A bug that was fixed and a plan that was followed are history, unless they state a rule.
        return _is_timeless(text) and bool(re.search(_RULE, text))
    return _is_timeless(text) and _has_cue(text)


def _is_timeless(text: str) -> bool:
    return 12 <= len(text) <= MAX_CHARS and not re.search(_PASSING, text.replace("’", "'"))


def _has_cue(text: str) -> bool:
    return bool(re.search(_RULE, text) or re.search(_REASON, text))
