"""What a caller asks of a compression, and the least room that this takes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ropewalk.compression.history import MESSAGE_TOKENS, History
from ropewalk.compression.lines import GAP
from ropewalk.config import Settings
from ropewalk.errors import InputError
from ropewalk.events import Event, framed

PINS_HEADING = "Pinned for this conversation:"
Summarise = Callable[[Sequence[Event], int], str]


class BudgetError(InputError):
    """The system prompt, tools and pins alone are over the budget."""


class Wishes(NamedTuple):
    """What a caller wants of a compression, apart from its size."""

    pins: Sequence[str] = ()
    quoted_pins: Sequence[str] = ()  # Tool output, which must not gain the person's role.
    exchanges: int = 5
    facts: bool = True
    summarise: Summarise | None = None
    keep_replies: bool = False
    keep_last: bool = False  # The last exchange stays whole, even at the digest's cost.
    intact: int | None = None  # That of the plan before this one.
    media: bool = True


def wishes_of(settings: Settings, pins: Sequence[str], summarise: Summarise | None) -> Wishes:
    return Wishes(
        list(pins),
        exchanges=settings.compress_protected_exchanges,
        facts=settings.facts_enabled,
        summarise=summarise,
    )


def pinned_text(pins: Sequence[str]) -> str:
    return framed("\n".join([PINS_HEADING, *pins])) if pins else ""


def least(history: History, pins: Sequence[str]) -> int:
    """The smallest budget that a request can be made to fit."""
    return history.floor() + history.count(pinned_text(pins) or GAP) + MESSAGE_TOKENS


def check_budget(history: History, pins: Sequence[str], budget: int) -> None:
    if (needed := least(history, pins)) > budget:
        raise BudgetError(
            f"{budget:,} tokens are too few: the system prompt, tools and pins need {needed:,}"
        )
