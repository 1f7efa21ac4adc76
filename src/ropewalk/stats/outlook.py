"""How far a window is from its next compression, and what compressing it now would leave."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ropewalk import wire
from ropewalk.compression import BudgetError, compress
from ropewalk.compression.record import DIGEST_TOOL
from ropewalk.compression.sections import HEADING, STATE
from ropewalk.config import Settings
from ropewalk.events import Event
from ropewalk.stats.prices import Model
from ropewalk.tokens import estimate
from ropewalk.wire.transcript import request_of

TIERS = ("pinned", "facts", "digest", "recent")
_TIER_OF_BLOCK = {"Pinned": "pinned", "Learned so far": "facts", STATE: "facts"}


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
    events: Sequence[Event], budget: int, pins: Sequence[str], settings: Settings
) -> dict[str, int] | None:
    """Compress the events to a budget and size each tier. None if that would change nothing."""
    request = request_of(event._replace(agent="") for event in events)
    try:
        sent = compress(request, max(budget, 1), pins=pins, settings=settings)
    except BudgetError:
        return None
    if sent is request:
        return None
    dialect = wire.named("anthropic")
    parts = [part for message in sent["messages"] for part in dialect.parts(message)]
    digests = {part.id for part in parts if part.tool == DIGEST_TOOL}
    sizes = Counter(dict.fromkeys(TIERS, 0))
    for part in parts:
        if part.id in digests or (f"\n{HEADING}" in part.text and part.role == "assistant"):
            for block in part.text.split(f"\n{HEADING}"):
                sizes[_TIER_OF_BLOCK.get(block.partition("\n")[0], "digest")] += estimate(block)
        else:
            is_pinned = part.role == "user" and part.kind == "text"
            sizes["pinned" if is_pinned else "recent"] += estimate(part.text)
    return dict(sizes)
