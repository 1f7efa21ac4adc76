"""Which issues wait for which: by their texts, and by GitHub's own links."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from ropewalk.workflow.github import Json, repository_of

_IS_DONE = r"(?:lands|merges|ships|closes|is (?:done|in|merged|closed|fixed|finished|resolved))\b"
_WAITS = (
    r"(?:blocked[ -](?:by|on)|depend(?:s|ent|ing)?[ -](?:up)?on|dependenc(?:y|ies)|requires"
    r"|blockers?|wait(?:s|ing)? (?:on|for)|needs(?= \S{2,99} first)|prerequisites?(?! for)|until"
    rf"|(?:after|once)(?= \S{{2,99}} {_IS_DONE})|(?P<reversed>blocks|blocking|prerequisite for))\b"
)
_WAIT_WORDS = ("block", "depend", "requires", "wait", "needs", "prereq", "until", "after", "once")
# Without such words, what lasts "until #12" is a stopgap, which does not wait.
_HELD = r"(?:n['’]t|not|wait|hold|blocked|postpone|defer|park)[^.\n]{0,50}$"
_DENIALS = ("not ", "n't ", "no longer ", "was ", "un", "non-", "~~", "[x] ")
_NEXT_REFERENCE = (
    r"(?:[ \t:*_,&+(\[\]-]|and\b|issues?\b|pr\b){0,30}+"
    r"(?:https://[\w.-]+/)?(?:([\w.-]+/[\w.-]+)(?:/issues/|/pull/|#)|#|gh-)(\d{1,9})\b"
)
_OPENS_LIST = r"[ \t\r:*_]{0,9}+\n\s{0,9}+"
_NEXT_ITEM = r"[^\n]{0,300}+\n[ \t]{0,8}+[-*+] "

_pattern = cache(re.compile)  # Most projects never need these.


def stated(issues: Sequence[Json]) -> dict[int, set[int]]:
    """For each issue, the numbers that its own text, or another's, says it waits for."""
    found: dict[int, set[int]] = {issue["number"]: set() for issue in issues}
    for issue in issues:
        number, text = issue["number"], f"{issue['title']}\n{issue.get('body') or ''}".lower()
        for phrase in _phrases(text):
            for other in _references(text, phrase.end(), repository_of(issue["url"])) - {number}:
                waiter, awaited = (other, number) if phrase["reversed"] else (number, other)
                found.get(waiter, set()).add(awaited)
    return found


def blockers(issue: Json, awaited: Collection[int]) -> list[str]:
    """As `#12` or `owner/name#12`: these numbers, and the open issues that GitHub links."""
    names = [f"#{number}" for number in sorted(awaited)]
    for linked in (issue.get("blockedBy") or {}).get("nodes") or ():
        home = repository_of(linked["url"])
        name = f"{'' if home == repository_of(issue['url']) else home}#{linked['number']}"
        if linked["state"] == "OPEN" and name not in names:
            names.append(name)
    return names


def _phrases(text: str) -> Iterator[re.Match[str]]:
    """Where the text speaks of waiting. Plain searches spare most texts the pattern."""
    for word in _WAIT_WORDS:
        at = text.find(word)
        while at >= 0:
            phrase = _pattern(_WAITS).match(text, at)
            is_stopgap = word == "until" and not _pattern(_HELD).search(text, max(0, at - 60), at)
            if phrase and not is_stopgap and not text.endswith(_DENIALS, 0, at):
                yield phrase
            at = text.find(word, at + 1)


def _references(text: str, at: int, repository: str) -> set[int]:
    """This repository's numbers that follow on this line, or that open the items of a list."""
    starts = [at]
    if opening := _pattern(_OPENS_LIST).match(text, at):
        starts = [opening.end()]
        while item := _pattern(_NEXT_ITEM).match(text, starts[-1]):
            starts.append(item.end())
    found = set()
    for at in starts:
        while match := _pattern(_NEXT_REFERENCE).match(text, at):
            if match[1] in (None, repository):
                found.add(int(match[2]))
            at = match.end()
    return found
