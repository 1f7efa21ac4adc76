"""Shares the room for what stays word for word: the pinned tier and the recent tier."""

from ropewalk.compression.digest import LEAST_DIGEST
from ropewalk.compression.history import MESSAGE_TOKENS, Place
from ropewalk.compression.prompts import fit_prompts, fit_whole, said
from ropewalk.compression.recent import Recent, fit_recent
from ropewalk.compression.record import Record
from ropewalk.compression.wishes import Wishes

_DIGEST_FEE = 2 * MESSAGE_TOKENS + 8  # The call that carries it.
_RECENT_SHARE, _LAST_SHARE, _LEAST_RECENT_SHARE = 0.3, 0.45, 0.15
_WHOLE_LAST_SHARE = 0.95
_OVERFLOW = 2


def verbatim(
    record: Record, starts: list[int], room: int, wishes: Wishes
) -> tuple[dict[Place, str | None], Recent, int]:
    """The parts of the pinned tier, the recent tier, and the room that they leave."""
    history, spoken, media = record.history, said(record), wishes.media
    end = len(history.messages)
    last = starts[-1] if starts else end
    asked = sum(history.part_size(place) for place in spoken.typed if place[0] >= last)
    reserve = min(history.size(last) - asked, int(room * _LEAST_RECENT_SHARE))
    reserve += min(LEAST_DIGEST + _DIGEST_FEE, room // 5) if starts else 0
    if starts and sum(map(history.part_size, spoken.typed)) > _OVERFLOW * room:
        reserve = max(reserve, room // 3)  # Most of it has to go anyway, so the work gets a share.
    prompts = fit_prompts(record, spoken.typed, room - reserve, starts[0] if starts else end)
    room -= prompts.size
    opening = fit_whole(record, spoken.opening, room // 2 if starts else room)
    room -= opening.size

    share = int(room * _RECENT_SHARE)
    most = max(int(room * _LAST_SHARE), min(room, reserve) - _DIGEST_FEE)
    if wishes.keep_last and history.size(last) <= room * _WHOLE_LAST_SHARE:
        most = max(most, history.size(last))
    recent = fit_recent(record, starts, share, most, prompts.texts, media)
    if recent.cut == history.first("assistant"):  # No turn is cut, so no digest needs room.
        spare = max(room - max(recent.size, share), 0) * 9 // 10
        wider = fit_recent(record, starts, share + spare, most + spare, prompts.texts, media)
        recent = wider if wider.cut == recent.cut and wider.size <= room else recent
    if (
        recent.size > room
        and history.messages[last:]
        and history.messages[last].role == "assistant"
    ):
        recent = Recent(end, {}, 0)  # It cannot be trimmed enough, so the digest quotes it.
    room -= recent.size
    earlier = [
        place
        for place in reversed(spoken.others)
        if place[0] < recent.cut and (media or history.part(place).kind != "media")
    ]
    others = fit_whole(record, earlier, room // 4 if starts else room)
    return prompts.texts | opening.texts | others.texts, recent, room - others.size
