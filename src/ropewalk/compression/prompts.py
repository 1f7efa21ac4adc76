"""The pinned tier: the person's own words, and what the client says in their role."""

from typing import NamedTuple

from ropewalk.actions import user_text
from ropewalk.compression.history import Place
from ropewalk.compression.record import TYPED, Record
from ropewalk.compression.telling import most_telling
from ropewalk.compression.trim import LONG_WORD, fair_share, squeezed
from ropewalk.compression.wishes import PINS_HEADING
from ropewalk.events import unframed

_SHORTEST = 48  # Tokens; less than this says too little to be worth keeping.
_NEWEST_SHARE, _WHOLE_NEWEST_SHARE = 0.6, 0.95  # If it has to shrink, and if that spares it.


class Kept(NamedTuple):
    """Parts that stay, each with its new text if it had to shrink, and their tokens in all."""

    texts: dict[Place, str | None]
    size: int


class Said(NamedTuple):
    """What is in the user's and the system's role, oldest first."""

    typed: dict[Place, str]  # The person's words, without what the client wrapped them in.
    opening: list[Place]  # Project instructions, the environment, a summary of earlier work.
    others: list[Place]  # Later system messages, attachments, and blocks of unknown types.


def said(record: Record) -> Said:
    history = record.history
    opening, standing = history.first("assistant"), set(history.standing())
    found = Said({}, [], [])
    for place, part in history.parts():
        if part.role not in ("user", "system") or place[0] in standing:
            continue
        if part.kind != "text" or part.role == "system":
            found.others.append(place)
            continue
        kind, words = user_text(part.text)
        if kind in TYPED or kind == "interrupt":
            found.typed[place] = words if kind == "prompt" else part.text
        elif place[0] < opening and words:
            found.opening.append(place)
    return found


def fit_prompts(record: Record, typed: dict[Place, str], room: int, recent: int) -> Kept:
    """Keep every prompt if they fit. Otherwise the longest shrink, and then the least telling go.

    Those from message `recent` on come first, and the first of all is the last of the rest to go.
    """
    history = record.history
    sizes = {place: history.part_size(place) + 1 for place in typed}
    if sum(sizes.values()) <= room:
        return Kept({place: _bare(record, place) for place in typed}, sum(sizes.values()))
    *older, newest = typed
    repeats = {typed[place]: place for place in typed}
    older = [place for place in older if repeats[typed[place]] == place or place[0] >= recent]
    spare = max(int(room * _NEWEST_SHARE), room - sum(sizes[place] for place in older))
    whole = sizes[newest] <= room * _WHOLE_NEWEST_SHARE
    allowed = {newest: sizes[newest] if whole else min(sizes[newest], spare)}
    while older and older[-1][0] >= recent and sum(allowed.values()) + sizes[older[-1]] <= spare:
        place = older.pop()
        allowed[place] = sizes[place]
    room -= sum(allowed.values())
    staying = older
    if sum(min(sizes[place], _SHORTEST) for place in older) > room:
        ranked = most_telling({place: typed[place] for place in older}, sizes, typed[newest])
        ranked.sort(key=lambda place: (place != older[0], place[0] < recent))
        staying, left = [], room
        for place in ranked:
            if (least := min(sizes[place], _SHORTEST)) <= left:
                staying.append(place)
                left -= least
    cap = fair_share([sizes[place] for place in staying], room)
    allowed |= {place: min(sizes[place], cap) for place in staying}
    texts = {
        place: _bare(record, place)
        if tokens == sizes[place]
        else _shrunk(record, place, typed[place], tokens - 1, typed[newest] * (place != newest))
        for place, tokens in allowed.items()
    }
    return Kept(texts, sum(allowed.values()))


def fit_whole(record: Record, places: list[Place], room: int) -> Kept:
    """As many of the parts as fit whole, in the order given, and each text once."""
    texts: dict[Place, str | None] = {}
    seen = set()
    size = 0
    for place in places:
        text, cost = record.history.part(place).text, record.history.part_size(place) + 1
        if size + cost <= room and not (text and text in seen):
            seen.add(text)
            texts[place] = None
            size += cost
    return Kept(texts, size)


def _bare(record: Record, place: Place) -> str | None:
    """A prompt without the pins that an earlier compression joined to it; None if it has none."""
    text = record.history.part(place).text
    return record.quotable(unframed(text).strip()) if PINS_HEADING in text else None


def _shrunk(record: Record, place: Place, words: str, tokens: int, asked: str) -> str:
    """What the client wrapped the words in goes first, and lines about `asked` go last."""
    focus = frozenset(LONG_WORD.findall(asked))
    return squeezed(record.quotable(words), tokens, record.history.count, record.ref(place), focus)
