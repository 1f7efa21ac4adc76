"""What agents' tool calls and messages mean, for transcripts and API requests alike."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ropewalk.actions.calls import ToolMapper, command_line, of
    from ropewalk.actions.messages import (
        anthropic_events,
        arguments,
        call_in,
        chat_events,
        count,
        responses_events,
        result_in,
        said_in,
        text_of,
        usage_of,
        user_events,
    )
    from ropewalk.actions.output import exit_code, printed
    from ropewalk.actions.person import answers, approved_plan, objection, user_text

__all__ = [
    "ToolMapper",
    "answers",
    "anthropic_events",
    "approved_plan",
    "arguments",
    "call_in",
    "chat_events",
    "command_line",
    "count",
    "exit_code",
    "objection",
    "of",
    "printed",
    "responses_events",
    "result_in",
    "said_in",
    "text_of",
    "usage_of",
    "user_events",
    "user_text",
]


def __getattr__(name: str) -> object:
    """Import on first use, since a search that finds nothing new needs none of this."""
    for module in ("person", "output", "messages", "calls") if name in __all__ else ():
        if found := vars(import_module(f"{__name__}.{module}")).get(name):
            globals()[name] = found
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
