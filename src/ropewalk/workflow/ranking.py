"""Which open issue to take next. Pure: issues and what is known about recent work go in."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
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
        text = f"{issue['title']}\n{issue.get('body') or ''}".lower()
        number, repository = issue["number"], _repository(issue["url"])
        for start in (at for word in _WAIT_WORDS for at in _places(text, word)):
            phrase = _pattern(_WAITS).match(text, start)
            if phrase and not text.endswith(_UNSAID, 0, start):
                for other in _references(text, phrase.end(), repository) - {number}:
                    waiter, awaited = (other, number) if phrase[1] else (number, other)
                    found.get(waiter, set()).add(awaited)
    return found


def rank(
    issues: Sequence[Json], blockers: Mapping[int, set[int]], situation: Situation
) -> list[Candidate]:
    """The free issues, best first, and then the others. `blockers` holds only what is open."""
    blocked_by = {issue["number"]: _blockers(issue, blockers) for issue in issues}
    unblocks = Counter(name for names in blocked_by.values() for name in names)
    continuity = _Continuity(situation.recent)
    ranked = []
    for issue in issues:
        number, labels = issue["number"], labels_of(issue)
        assignees = [person["login"] for person in issue.get("assignees") or ()]
        obstacles = _obstacles(blocked_by[number], labels, assignees, situation.viewer)
        blocked = any(obstacle.startswith(("blocked", "labelled")) for obstacle in obstacles)
        obstacles += filter(None, [situation.taken.get(str(number))])
        if str(number) in situation.started:
            related, links = 1.0, ["already started"]
        else:
            related, links = continuity.of(issue, labels)
        priority, marked = _priority(issue["title"], labels)
        days = int(max(0, situation.now - dates.parsed(issue.get("updatedAt"))) // 86400)
        freed = unblocks[f"#{number}"]
        parts = {
            "continuity": round(related, 3),
            "priority": priority,
            "freshness": round(0.5 ** (days / _HALF_LIFE_DAYS), 3),
            "dependencies": 0.0 if blocked else min(8 + freed, 10) / 10,
        }
        reasons = [*obstacles, *marked, *links]
        reasons += [f"unblocks {freed} other{'s' * (freed > 1)}"] * bool(freed)
        reasons += ["assigned to you"] * (situation.viewer in assignees)
        reasons.append(f"updated {days} day{'s' * (days > 1)} ago" if days else "updated today")
        score = round(100 * sum(WEIGHTS[name] * part for name, part in parts.items()), 1)
        ranked.append(
            Candidate(
                *(number, issue["title"], score, "; ".join(reasons), not obstacles),
                *(blocked_by[number], assignees, parts, issue["url"]),
            )
        )
    return sorted(ranked, key=lambda one: (not one.free, -one.score, one.number))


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

    def of(self, issue: Json, labels: list[str]) -> tuple[float, list[str]]:
        """A score from 0 to 1, and its reasons."""
        best: dict[str, tuple[float, str]] = {}

        def found(kind: str, weight: float, reason: str) -> None:
            best[kind] = max(best.get(kind, (0.0, "")), (weight * _CLUES[kind], reason))

        text = f" {issue['title']}\n{issue.get('body') or ''} ".encode("utf-8", "replace").decode()
        for at, start, end in self._finder.find_matches_as_indexes(text) if self._finder else ():
            clue = self._texts[at]
            edges = text[start - 1] + ("" if clue.endswith("/") else text[end])
            if not any(edge.isalnum() or edge in "_-" for edge in edges):
                kind, weight = self._clues[clue]
                found(kind, weight, f"mentions {clue}, from recent work")
        for label in labels:
            if label.lower() in self._labels:
                found("label", self._labels[label.lower()], f"shares the label {label}")
        if issue["number"] in self._mentioned:
            name, weight = self._mentioned[issue["number"]]
            found("reference", weight, f"mentioned in {name}")
        strongest = sorted(best.values(), reverse=True)
        return min(1.0, sum(score for score, _ in strongest)), [why for _, why in strongest[:2]]


def _obstacles(
    blockers: list[str], labels: list[str], assignees: list[str], viewer: str
) -> list[str]:
    found = [f"blocked by {', '.join(blockers)}"] * bool(blockers)
    found += [f"labelled {label}" for label in labels if _is_hold(label)]
    if assignees and viewer not in assignees:
        found.append(f"assigned to {', '.join(assignees)}")
    return found


def _blockers(issue: Json, stated: Mapping[int, set[int]]) -> list[str]:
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


def _priority(title: str, labels: list[str]) -> tuple[float, list[str]]:
    tag = re.match(r"\[([^\]]{1,20})\]|([^:]{1,20}):", title)
    names = [*labels, *([tag[1] or tag[2]] if tag else ())]
    level, name = max(((_level(name), name) for name in names), default=(0.0, ""))
    return (level, [f"marked {name}"]) if level else (_UNMARKED, [])


@cache
def _level(label: str) -> float:
    """The priority that a label spells, or 0. `high memory` and `v1` spell none."""
    said = re.findall(r"[a-z]+|\d+", label.lower())
    rest = [word for word in said if word not in _AROUND_LEVEL]
    if not rest or not all(word in _LEVELS for word in rest) or "".join(said).isdigit():
        return 0.0
    return _LEVELS[rest[0]]


@cache
def _is_hold(label: str) -> bool:
    return bool(
        re.fullmatch(r"\W*(?:(?:status|state|s)\W+)?(?:blocked|on\Whold)\W*", label.lower())
    )


def _places(text: str, word: str) -> list[int]:
    found = [text.find(word)]
    while found[-1] >= 0:
        found.append(text.find(word, found[-1] + 1))
    return found[:-1]


def _repository(url: str) -> str:
    return "/".join(url.lower().split("/")[3:5])


_pattern = cache(re.compile)
