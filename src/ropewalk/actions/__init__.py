"""What agents' tool calls and messages mean, for transcripts and API requests alike."""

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
