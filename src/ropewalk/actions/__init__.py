"""What agents' tool calls and messages mean, for transcripts and API requests alike."""

from ropewalk.actions.calls import ToolMapper, of
from ropewalk.actions.messages import (
    anthropic_events,
    arguments,
    chat_events,
    responses_events,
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
    "chat_events",
    "exit_code",
    "objection",
    "of",
    "printed",
    "responses_events",
    "text_of",
    "usage_of",
    "user_events",
    "user_text",
]
