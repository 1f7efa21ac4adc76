"""Which open issue to take next. Pure: issues and what is known about recent work go in."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cache
from operator import mul
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, MatchKind

from ropewalk.workflow import dependencies
from ropewalk.workflow.github import Json, labels_of
from ropewalk.workflow.workfile import WorkFile

_WEIGHTS = {"continuity": 0.3, "priority": 0.3, "freshness": 0.2, "dependencies": 0.2}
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
_TITLE_TAG = re.compile(r"\[([^\]]{1,20})\]|([^:]{1,20}):")
_HOLD = r"\W*(?:(?:status|state|s)\W+)?(?:blocked|on\Whold)\W*"
_CLUES = {"file": 0.6, "folder": 0.35, "reference": 0.6, "label": 0.25}
_FADING = 0.85  # What a piece of work counts for, beside the next newer one.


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


def rank(
    issues: Sequence[Json],
    awaited: Mapping[int, set[int]],
    situation: Situation,
    limit: int | None = None,
) -> list[Candidate]:
    """The free issues, best first, and then the others. `awaited` holds only what is open."""
    blocked_by = [dependencies.blockers(issue, awaited[issue["number"]]) for issue in issues]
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
        unblocked = 0.0 if self._obstacles else min(8 + unblocks, 10) / 10
        if self._assignees and situation.viewer not in self._assignees:
            self._obstacles.append(f"assigned to {', '.join(self._assignees)}")
        if name in situation.taken:
            self._obstacles.append(situation.taken[name])
        if name in situation.started:
            related, self._links = 1.0, ["already started"]
        else:
            related, self._links = continuity.of(issue, labels)
        tag = _TITLE_TAG.match(issue["title"])
        priority, self._mark = _priority((*labels, tag[1] or tag[2]) if tag else labels)
        updated = datetime.fromisoformat(issue["updatedAt"]).timestamp()
        self._days = max(0, int(situation.now - updated) // 86400)
        self._parts = (related, priority, 0.5 ** (self._days / _HALF_LIFE_DAYS), unblocked)
        self._score = 100 * sum(map(mul, _WEIGHTS.values(), self._parts))
        self.order = (bool(self._obstacles), -self._score, issue["number"])

    def candidate(self, viewer: str) -> Candidate:
        """The issue as it is listed."""
        age = {0: "today", 1: "yesterday"}.get(self._days, f"{self._days} days ago")
        reasons = (
            *self._obstacles,
            f"marked {self._mark}" if self._mark else "",
            *self._links,
            f"unblocks {self._unblocks} more" if self._unblocks else "",
            "assigned to you" if viewer in self._assignees else "",
            f"updated {age}",
        )
        return Candidate(
            number=self._issue["number"],
            title=self._issue["title"],
            score=round(self._score, 1),
            reason="; ".join(filter(None, reasons)),
            free=not self._obstacles,
            blocked_by=self._blocked_by,
            assignees=self._assignees,
            parts={name: round(part, 3) for name, part in zip(_WEIGHTS, self._parts, strict=True)},
            url=self._issue["url"],
        )


class _Continuity:
    """Finds what an issue shares with recent work. The newest work counts most."""

    def __init__(self, recent: Sequence[WorkFile]) -> None:
        self._clues: dict[str, tuple[str, float]] = {}
        self._labels: dict[str, float] = {}
        self._mentioned: dict[int, tuple[str, float]] = {}
        for age, work in reversed(list(enumerate(recent))):
            weight = _FADING**age
            for folder, name in map(posixpath.split, work.files()):
                if folder:
                    self._clues[folder if "/" in folder else f"{folder}/"] = ("folder", weight)
                if "." in name:
                    self._clues[name] = ("file", weight)
            if work.number:
                self._clues[work.label] = ("reference", weight)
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
                found.append((*self._clues[clue], f"shares {clue} with recent work"))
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
