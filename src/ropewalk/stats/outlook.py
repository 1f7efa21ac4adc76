"""How far a window is from its next compression, and what compressing it now would leave."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ropewalk.config import Settings
from ropewalk.events import Event
from ropewalk.stats.contents import Contents, Held
from ropewalk.stats.prices import Model
from ropewalk.tokens import estimate

_TIERS = ("pinned", "facts", "digest", "recent")
_TRIAL_BUDGETS = 3  # From this much text a digest fills its tier, as it would from any more.


class Limits(NamedTuple):
    """In tokens. The window is 0 when it is not known."""

    window: int
    trigger: int
    target: int


def limits(
    settings: Settings, model: Model, window: int, fixed: int, by_prices: bool = True
) -> Limits:
    """Where the proxy cuts, and to what: by prices, unless the window or the user decides."""
    trigger, target = model.cut(fixed)
    if window:
        share = round(settings.compress_trigger * window)
        chosen = not by_prices or settings.compress_trigger != Settings().compress_trigger
        if share <= trigger or chosen:
            trigger, target = share, window
        target = min(target, round(settings.compress_target * window))
    return Limits(window, trigger, target)


def tiers(
    contents: Contents, budget: int, pins: Sequence[str], settings: Settings
) -> dict[str, int] | None:
    """Compress a window to a budget and size each tier. None if that would change nothing."""
    fixed = contents.by_kind()["system"]
    movable = [held for held in contents.held if held.kind != "system"]
    room = max(round((budget - fixed) / contents.scale), 1)
    if sum(held.size for held in movable) <= room:
        return None
    sizes = _compressed(_trial(movable, room), room, pins, settings)
    if not sizes:
        return None
    found = {tier: round(contents.scale * sizes[tier]) for tier in _TIERS}
    return found | {"pinned": found["pinned"] + fixed}


def _trial(held: Sequence[Held], room: int) -> list[Event]:
    """The newest events, and the person's words before them, which are kept before all else."""
    chosen, size = [], 0
    for one in reversed(held):
        most = room * (_TRIAL_BUDGETS + 1 if one.event.kind == "prompt" else _TRIAL_BUDGETS)
        if size < most:
            chosen.append(one.event._replace(agent=""))
            size += one.size
    return chosen[::-1]


def _compressed(
    events: list[Event], room: int, pins: Sequence[str], settings: Settings
) -> Counter[str] | None:
    from ropewalk import wire
    from ropewalk.compression import BudgetError, compress
    from ropewalk.compression.record import DIGEST_TOOL
    from ropewalk.compression.sections import HEADING, STATE
    from ropewalk.wire.transcript import request_of

    request = request_of(events)
    try:
        # Looking must cost nothing, so no model is asked for a summary.
        sent = compress(request, room, pins=pins, settings=settings._replace(model_url=""))
    except BudgetError:
        return None
    if sent is request:
        return None
    tier_of = {"Pinned": "pinned", "Learned so far": "facts", STATE: "facts"}
    parts = [
        part for message in sent["messages"] for part in wire.named("anthropic").parts(message)
    ]
    digests = {part.id for part in parts if part.tool == DIGEST_TOOL}
    sizes: Counter[str] = Counter()
    for part in parts:
        if part.id in digests or (f"\n{HEADING}" in part.text and part.role == "assistant"):
            for block in part.text.split(f"\n{HEADING}"):
                sizes[tier_of.get(block.partition("\n")[0], "digest")] += estimate(block)
        else:
            is_pinned = part.role == "user" and part.kind == "text"
            sizes["pinned" if is_pinned else "recent"] += estimate(part.text)
    return sizes
