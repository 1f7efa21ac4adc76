"""What each client's payload says, in one spelling."""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from ropewalk.errors import InputError

_MOMENTS = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "BeforeAgent": "prompt",
    "SubagentStart": "subagent",
    "SubagentStop": "archive",
    "PreCompact": "archive",
    "PostCompact": "archive",
    "PreCompress": "archive",
    "Stop": "stop",
    "StopFailure": "stop",
    "AfterAgent": "stop",
    "SessionEnd": "end",
    "PostToolUseFailure": "tool",
    "PostToolUse": "tool",
    "AfterTool": "tool",
}
_GEMINI_COMPRESSED = b'[{"text":"Got it. Thanks for the additional context!"}]'
_MOST_SCANNED = 8 << 20


class Payload(NamedTuple):
    """`moment` is empty for an event that ropewalk has no use for."""

    client: str
    event: str
    moment: str
    session: str
    agent: str
    cwd: str
    transcript: str
    fields: dict[str, Any]


def payload_of(client: str, fields: object) -> Payload:
    """Check a hook's input."""
    if not isinstance(fields, dict):
        raise InputError("the payload is not a JSON object")

    def text(name: str) -> str:
        return value if isinstance(value := fields.get(name), str) else ""

    event, session = text("hook_event_name"), text("session_id")
    if not event or not session:
        raise InputError("the payload needs a hook_event_name and a session_id")
    cwd = os.path.abspath(text("cwd") or ".")
    transcript = text("agent_transcript_path") or text("transcript_path")
    moment = _MOMENTS.get(event, "")
    return Payload(client, event, moment, session, text("agent_id"), cwd, transcript, fields)


def transcripts(payload: Payload) -> list[str]:
    """The session's own files, as far as they exist yet."""
    if payload.client == "opencode":
        from ropewalk.readers.opencode_database import OpencodeDatabase

        return OpencodeDatabase.history()
    found = [payload.transcript]
    if os.path.isabs(payload.transcript) and not payload.agent and payload.client != "codex":
        # Sub-agents and oversized outputs lie in a folder that is named after the session.
        beside = os.path.join(
            os.path.dirname(payload.transcript), os.path.basename(payload.session)
        )
        for folder, _, names in os.walk(beside) if payload.session.strip("./\\") else ():
            outputs = folder.endswith("tool-results")
            endings = (".txt", ".json") if outputs else (".jsonl",)
            wanted = (name for name in names if name.endswith(endings) and name != "journal.jsonl")
            found += [os.path.join(folder, name) for name in wanted]
    return list(filter(os.path.isfile, found))


def compressed_since(payload: Payload, offset: int | None) -> tuple[bool, int]:
    """Whether Gemini CLI, which has no hook for it, compressed past `offset`; and the next one."""
    with suppress(OSError), open(payload.transcript, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size if offset is None else offset, size - _MOST_SCANNED))
        return _GEMINI_COMPRESSED in file.read(), size
    return False, 0


def failure(payload: Payload) -> str:
    """The output of a command that failed, or nothing."""
    from ropewalk import actions, facts

    fields = payload.fields
    if payload.event == "PostToolUseFailure":
        return "" if fields.get("is_interrupt") else actions.printed(str(fields.get("error") or ""))
    response = fields.get("tool_response")
    if fields.get("tool_name") == "run_shell_command" and isinstance(response, dict):
        output = actions.text_of(response.get("llmContent"))
        return actions.printed(output) if actions.exit_code(output) else ""
    if fields.get("tool_name") == "Bash" and isinstance(response, str):
        # Codex gives no exit code, so go by lines that no successful command would print.
        line = actions.command_line((fields.get("tool_input") or {}).get("command"))
        if facts.normal_command(line) and facts.error_line(response, certain=True):
            return response
    return ""
