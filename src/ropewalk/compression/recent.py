"""The recent tier: the last exchanges, verbatim where they fit."""

from collections.abc import Collection
from typing import NamedTuple

from ropewalk.compression.history import MESSAGE_TOKENS, History, Place
from ropewalk.compression.record import DIGEST_TOOL, Record
from ropewalk.compression.trim import LONG_WORD, fair_share, shortened
from ropewalk.events import FRAME_OPEN
from ropewalk.wire import Part
from ropewalk.wire.dialect import Role

_CLOSE = 3  # So many exchanges are worth trimming to keep; older ones stay only if they are small.
_OLDER_SHARE = 0.3
_LEAST_KEPT = 1 / 3
_LEAST_EXCERPT = 150  # Tokens. With less for each large result, fewer exchanges are better.
_WHOLE_ONLY = ("reasoning", "opaque")


class Recent(NamedTuple):
    cut: int
    edits: dict[Place, str | None]
    size: int


def cuts(history: History, role: Role) -> list[int]:
    """Where the kept messages may start: with a turn of `role`, and between no call and its result.

    The digest ends in a tool's result or in a reply, so the turn after it is the other side's.
    """
    earliest = history.first("assistant")
    joined = [0] * (len(history.messages) + 1)
    first: dict[str, int] = {}
    for (at, _), part in history.parts():
        if part.role == "assistant" and (
            part.tool == DIGEST_TOOL or part.text.startswith(FRAME_OPEN)
        ):
            earliest = at + 1  # An earlier digest is never kept.
        if part.kind == "call" or (part.id and part.id not in first):
            first[part.id] = at
        elif part.id:
            joined[first[part.id] + 1] += 1
            joined[at + 1] -= 1
    found, open_calls, before = [], 0, ""
    for at, message in enumerate(history.messages):
        open_calls += joined[at]
        if message.role == role != before and not open_calls and at >= earliest:
            found.append(at)
        before = message.role if message.role != "system" else before
    return found


def fit_recent(
    record: Record, starts: list[int], room: int, most: int, paid: Collection[Place], media: bool
) -> Recent:
    """The newest exchanges that fit in `room`. The very last may take up to `most`.

    `paid` are the parts that another tier has made room for.
    """
    history = record.history
    best = Recent(len(history.messages), {}, 0)
    for age, cut in enumerate(reversed(starts)):
        sizes = _sizes(history, cut, best.cut, paid)
        fee = MESSAGE_TOKENS * (best.cut - cut)
        left = (most if not age else room if age < _CLOSE else int(room * _OLDER_SHARE)) - best.size
        barred = [] if media else [p for p in sizes if _has_media(history.part(p))]
        if fee + sum(sizes.values()) <= left and not barred:
            best = Recent(cut, best.edits, best.size + fee + sum(sizes.values()))
            continue
        # Only the last exchange has its calls and replies trimmed: a model copies what it sees.
        large = [p for p in sizes if history.part(p).kind == "result" or not age]
        large = [p for p in large if history.part(p).kind not in _WHOLE_ONLY]
        rest = fee + sum(sizes.values()) - sum(sizes[place] for place in large)
        cap = fair_share([sizes[place] for place in large], left - rest)
        # The digest chooses better than a trim does, when most of an exchange has to go.
        if age >= _CLOSE or (
            age and (cap < _LEAST_EXCERPT or _LEAST_KEPT * sum(sizes.values()) > left)
        ):
            break
        focus = _focus(history, cut)
        edits = {
            p: shortened(record, p, cap, focus) for p in large if sizes[p] > cap or p in barred
        }
        size = rest + sum(history.count(edits[p]) if p in edits else sizes[p] for p in large)
        best = Recent(cut, best.edits | edits, best.size + size)
    return best


def _has_media(part: Part) -> bool:
    return part.kind in ("media", "result") and part.unseen > 0


def _sizes(history: History, start: int, stop: int, paid: Collection[Place]) -> dict[Place, int]:
    return {
        place: history.part_size(place)
        for place, part in history.parts(start, stop)
        if part.kind != "thinking" and place not in paid
    }


def _focus(history: History, cut: int) -> frozenset[str]:
    """The long words of what was said and asked around an exchange."""
    texts = [part.text[:2000] for _, part in history.parts(max(cut - 1, 0)) if part.role != "tool"]
    return frozenset(LONG_WORD.findall(" ".join(texts)))
