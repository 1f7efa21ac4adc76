"""Checks what a caller passes, so that a slip shows at once and not at the first cut."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, get_args

from ropewalk.actions import ToolMapper
from ropewalk.compression.history import Count
from ropewalk.config import Settings
from ropewalk.errors import InputError
from ropewalk.events import Verb
from ropewalk.tokens import estimate


def tokens(name: str, given: object) -> int:
    if isinstance(given, bool) or not isinstance(given, int | float) or not 1 <= given < 1e12:
        raise InputError(f"{name} must be a number of tokens above 0, not {given!r}")
    return int(given)


def counter(given: Count | None) -> Count:
    if given is None:
        return estimate
    if not callable(given) or not isinstance(given("a"), Real):
        raise InputError("count_tokens must be a function from a text to its number of tokens")
    return given


def pins(given: Sequence[str] | None) -> list[str]:
    found = [given] if isinstance(given, str) else list(given or ())
    if not all(isinstance(pin, str) for pin in found):
        raise InputError("pins must be texts")
    return found


def tools(given: Mapping[str, ToolMapper] | None) -> Mapping[str, ToolMapper] | None:
    verbs = get_args(Verb)
    if given and not (
        isinstance(given, Mapping) and all(callable(to) or to in verbs for to in given.values())
    ):
        raise InputError(
            f"tools must map a tool's name to a function or to one of {', '.join(verbs)}; "
            "tool definitions belong in the request"
        )
    return given


def overriding(settings: Settings, **given: Any) -> Settings:
    """The settings, with each `[compress]` key that is given as other than None."""
    chosen = {name: value for name, value in given.items() if value is not None}
    for name in ("trigger", "target"):
        share = chosen.get(name, 1)
        if not isinstance(share, int | float) or not 0 < share <= 1:
            raise InputError(f"{name} is a share of the window, up to 1, not {share!r}")
    if chosen.get("policy", "cache") not in ("cache", "gradual"):
        raise InputError(f"policy must be cache or gradual, not {chosen['policy']!r}")
    return settings._replace(**{f"compress_{name}": value for name, value in chosen.items()})
