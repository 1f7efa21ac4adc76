"""Which open issue to take next. Pure: issues and what is known about recent work go in."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from operator import mul
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, MatchKind

from ropewalk.workflow import dates
from ropewalk.workflow.github import Json, labels_of
from ropewalk.workflow.workfile import WorkFile

WEIGHTS = {"continuity": 0.3, "priority": 0.3, "freshness": 0.2, "dependencies": 0.2}

_HALF_LIFE_DAYS = 30
_UNMARKED = 0.4  # An issue with no priority comes between medium and low.
_LEVELS = {
    word: level
    for level, words in (
        (1.0, "0 urgent critical blocker highest emergency asap showstopper immediate"),
        (0.8, "1 high important major"),
        (0.5, "2 medium med normal moderate"),
        (0.2, "3 low minor"),
        (0.1, "4 5 lowest trivial backlog someday"),
    )
    for word in words.split()
}
_AROUND_LEVEL = {"p", "pri", "prio", "priority", "sev", "severity", "s", "soon", "longterm", "very"}
_CLUES = {"file": 0.6, "folder": 0.35, "reference": 0.6, "label": 0.25}
_REFERENCE = r"(?:https://[\w.-]+/)?(?:([\w.-]+/[\w.-]+)(?:/issues/|/pull/|#)|#|gh-)(\d{1,9})\b"
_WAITS = r"(?:blocked[ -](?:by|on)|depend(?:s|ent|ing)?[ -](?:up)?on|dependenc(?:y|ies)|requires"
_WAITS += r"|blockers?|waiting (?:on|for)|(blocks|blocking))\b"
_WAIT_WORDS = ("block", "depend", "requires", "waiting")
_BETWEEN = r"(?:[ \t:*_,&+(-]|\[ \]|and\b|issues?\b|pr\b){0,30}+"
_OPENS_LIST = r"[ \t\r:*_]{0,9}+\n\s{0,9}+"
_NEXT_ITEM = r"[^\n]{0,300}+\n[ \t]{0,8}+[-*+] "
_HOLD = r"\W*(?:(?:status|state|s)\W+)?(?:blocked|on\Whold)\W*"
_TITLE_TAG = re.compile(r"\[([^\]]{1,20})\]|([^:]{1,20}):")
_UNSAID = ("not ", "n't ", "no longer ", "was ", "un", "non-", "~~", "[x] ")


class Candidate(NamedTuple):
    """An open issue. One that is not `free` is blocked, someone else's, or finished here."""

    number: int
    title: str
    score: float
    reason: str
    free: bool
    blocked_by: list[str]
    assignees: list[str]
    parts: dict[str, float]
    url: str


class Situation(NamedTuple):
    """What ranking needs besides the issues."""

    now: float
    recent: Sequence[WorkFile] = ()
    viewer: str = ""
    started: Collection[str] = ()  # Names of open work.
    taken: Mapping[str, str] = {}  # Names of work that is not to be started, with why not.


def waits(issues: Sequence[Json]) -> dict[int, set[int]]:
    """For each issue, the numbers that its own text, or another's, says it waits for."""
    found: dict[int, set[int]] = {issue["number"]: set() for issue in issues}
    for issue in issues:
        text = f"{issue['title']}\n{issue.get('body') or ''}"
        number, text = issue["number"], text.lower()
        for phrase in _phrases(text):
            for other in _references(text, phrase.end(), _repository(issue["url"])) - {number}:
                waiter, awaited = (other, number) if phrase[1] else (number, other)
                found.get(waiter, set()).add(awaited)
    return found


def rank(
    issues: Sequence[Json],
    blockers: Mapping[int, set[int]],
    situation: Situation,
    limit: int | None = None,
) -> list[Candidate]:
    """The free issues, best first, and then the others. `blockers` holds only what is open."""
    blocked_by = [_blockers(issue, blockers) for issue in issues]
    unblocks = Counter(name for names in blocked_by for name in names)
    continuity = _Continuity(situation.recent)
    weighed = [
        _Weighed(issue, names, unblocks.get(f"#{issue['number']}", 0), continuity, situation)
        for issue, names in zip(issues, blocked_by, strict=True)
    ]
    weighed.sort(key=lambda one: one.order)
    return [one.candidate(situation.viewer) for one in weighed[:limit]]


class _Weighed:
    """An issue's score. Its reasons are put into words only if it is shown."""

    def __init__(
        self,
        issue: Json,
        blocked_by: list[str],
        unblocks: int,
        continuity: "_Continuity",
        situation: Situation,
    ) -> None:
        name, labels = str(issue["number"]), tuple(labels_of(issue))
        self._issue, self._blocked_by, self._unblocks = issue, blocked_by, unblocks
        self._assignees = [person["login"] for person in issue.get("assignees") or ()]
        self._obstacles = [f"blocked by {', '.join(blocked_by)}"] if blocked_by else []
        self._obstacles += _holds(labels)
        dependencies = 0.0 if self._obstacles else min(8 + unblocks, 10) / 10
        if self._assignees and situation.viewer not in self._assignees:
            self._obstacles.append(f"assigned to {', '.join(self._assignees)}")
        if name in situation.taken:
            self._obstacles.append(situation.taken[name])
        started = name in situation.started
        related, self._links = (
            (1.0, ["already started"]) if started else continuity.of(issue, labels)
        )
        tag = _TITLE_TAG.match(issue["title"])
        priority, self._mark = _priority((*labels, tag[1] or tag[2]) if tag else labels)
        self._days = int(max(0, situation.now - dates.parsed(issue.get("updatedAt"))) // 86400)
        self._parts = (related, priority, 0.5 ** (self._days / _HALF_LIFE_DAYS), dependencies)
        self._score = 100 * sum(map(mul, WEIGHTS.values(), self._parts))
        self.order = (bool(self._obstacles), -self._score, issue["number"])

    def candidate(self, viewer: str) -> Candidate:
        """The issue as it is listed."""
        days, unblocks = self._days, self._unblocks
        reasons = [
            *self._obstacles,
            *[f"marked {self._mark}"] * bool(self._mark),
            *self._links,
            *[f"unblocks {unblocks} other{'s' * (unblocks > 1)}"] * bool(unblocks),
            *["assigned to you"] * (viewer in self._assignees),
            f"updated {days} day{'s' * (days > 1)} ago" if days else "updated today",
        ]
        return Candidate(
            number=self._issue["number"],
            title=self._issue["title"],
            score=round(self._score, 1),
            reason="; ".join(reasons),
            free=not self._obstacles,
            blocked_by=self._blocked_by,
            assignees=self._assignees,
            parts={name: round(part, 3) for name, part in zip(WEIGHTS, self._parts, strict=True)},
            url=self._issue["url"],
        )


class _Continuity:
    """Finds what an issue shares with recent work. The newest work counts most."""

    def __init__(self, recent: Sequence[WorkFile]) -> None:
        self._clues: dict[str, tuple[str, float]] = {}
        self._labels: dict[str, float] = {}
        self._mentioned: dict[int, tuple[str, float]] = {}
        for age, work in reversed(list(enumerate(recent))):
            weight = 0.85**age
            for path in work.files():
                folder, name = posixpath.split(path)
                clue = folder if "/" in folder else f"{folder}/"
                self._clues |= {clue: ("folder", weight)} if folder else {}
                self._clues |= {name: ("file", weight)} if "." in name else {}
            if work.number:
                self._clues[f"#{work.number}"] = ("reference", weight)
            labels = (label.strip() for label in work.field("Labels").lower().split(","))
            self._labels |= {label: weight for label in labels if label and not _level(label)}
            for number in re.findall(r"#(?<![\w&]#)(\d{1,9})\b", str(work)):
                self._mentioned[int(number)] = (work.label, weight)
        self._texts = list(self._clues)
        self._finder = AhoCorasick(self._texts, MatchKind.LeftmostLongest) if self._texts else None

    def of(self, issue: Json, labels: Sequence[str]) -> tuple[float, list[str]]:
        """A score from 0 to 1, and its reasons."""
        found = []
        text = f" {issue['title']}\n{issue.get('body') or ''} "
        for at, start, end in self._finder.find_matches_as_indexes(text) if self._finder else ():
            clue = self._texts[at]
            edges = text[start - 1] + ("" if clue.endswith("/") else text[end])
            if not any(edge.isalnum() or edge in "_-" for edge in edges):
                found.append((*self._clues[clue], f"mentions {clue}, from recent work"))
        for label in labels:
            if weight := self._labels.get(label.lower()):
                found.append(("label", weight, f"shares the label {label}"))
        if issue["number"] in self._mentioned:
            name, weight = self._mentioned[issue["number"]]
            found.append(("reference", weight, f"mentioned in {name}"))
        if not found:
            return 0.0, []
        best = {kind: (weight * _CLUES[kind], reason) for kind, weight, reason in sorted(found)}
        strongest = sorted(best.values(), reverse=True)
        return min(1.0, sum(score for score, _ in strongest)), [why for _, why in strongest[:2]]


def _blockers(issue: Json, stated: Mapping[int, set[int]]) -> list[str]:
    if not stated.get(issue["number"]) and not (issue.get("blockedBy") or {}).get("nodes"):
        return []
    names = [f"#{number}" for number in sorted(stated.get(issue["number"], ()))]
    for linked in (issue.get("blockedBy") or {}).get("nodes") or ():
        if linked["state"] == "OPEN":
            other = _repository(linked["url"])
            names.append(f"{other * (other != _repository(issue['url']))}#{linked['number']}")
    return list(dict.fromkeys(names))


def _references(text: str, at: int, repository: str) -> set[int]:
    """This repository's numbers that follow on this line, or that open the items of a list."""
    starts = [at]
    if opening := _pattern(_OPENS_LIST).match(text, at):
        starts = [at := opening.end()]
        while item := _pattern(_NEXT_ITEM).match(text, at):
            starts.append(at := item.end())
    found = set()
    for at in starts:
        while match := _pattern(_BETWEEN + _REFERENCE).match(text, at):
            if match[1] in (None, repository):
                found.add(int(match[2]))
            at = match.end()
    return found


@cache
def _priority(labels: tuple[str, ...]) -> tuple[float, str]:
    level, label = max(((_level(label), label) for label in labels), default=(0.0, ""))
    return (level, label) if level else (_UNMARKED, "")


@cache
def _level(label: str) -> float:
    """The priority that a label spells, or 0. `high memory` and `v1` spell none."""
    said = re.findall(r"[a-z]+|\d+", label.lower())
    rest = [word for word in said if word not in _AROUND_LEVEL]
    if not rest or not all(word in _LEVELS for word in rest) or "".join(said).isdigit():
        return 0.0
    return _LEVELS[rest[0]]


@cache
def _holds(labels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"labelled {label}" for label in labels if re.fullmatch(_HOLD, label.lower()))


def _phrases(text: str) -> Iterator[re.Match[str]]:
    """Where the text speaks of waiting. Plain searches spare most texts the pattern."""
    for word in _WAIT_WORDS:
        at = text.find(word)
        while at >= 0:
            if (phrase := _pattern(_WAITS).match(text, at)) and not text.endswith(_UNSAID, 0, at):
                yield phrase
            at = text.find(word, at + 1)


def _repository(url: str) -> str:
    return "/".join(url.lower().split("/")[3:5])


_pattern = cache(re.compile)
