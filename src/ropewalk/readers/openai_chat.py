"""An array of messages, bare or in a request body, as home-made agents and data sets keep them.

Anthropic's content blocks and the Responses API's items are read too.
"""

import re
from typing import Any

from ropewalk import actions
from ropewalk.events import Event
from ropewalk.readers._base import Reader, Record, objects, seconds, string

_ROLES = ("system", "developer", "user", "assistant", "tool")
_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")


class Chat(Reader):
    client = "openai-chat"
    is_document = True

    @staticmethod
    def claims(record: Record) -> bool:
        return any(map(is_message, objects(_messages(record))[:20]))

    def events(self, record: Record) -> list[Event]:
        self.memo["model"] = string(record.get("model"))
        return self.conversation(_messages(record))

    def conversation(self, messages: list[Record]) -> list[Event]:
        """Another conversation saved under the same name is another session."""
        found = self.each(messages, self.paired)
        self.id = self.made_up_id(next((e.text for e in found if e.kind == "prompt"), ""))
        return found

    def message(self, message: Record, base: Event) -> list[Event]:
        """The events of one message. A result with the message's id gets the awaited call's."""
        content = message.get("content")
        if "role" not in message:
            return actions.responses_events(message, base)
        if any(block.get("type") in _BLOCKS for block in objects(content)):
            return actions.anthropic_events(message, base)
        found = actions.chat_events(message, base)
        return [part for event in found for part in _inline(event)]

    def paired(self, place: int, message: Record) -> list[Event]:
        """The events of the message at `place`, with each result under its call's id."""
        message = message | ({"role": message["role"].strip().lower()} if "role" in message else {})
        base = Event("notice", f"m{place}", time=seconds(message.get("timestamp")), cwd=self.cwd)
        if message.get("role", "assistant") == "assistant":
            model = string(message.get("model")) or self.memo.get("model", "")
            base = base._replace(
                turn=base.id, model=model, usage=actions.usage_of(message.get("usage"))
            )
        waiting: list[str] = self.memo.setdefault("waiting", [])
        if message.get("role") == "assistant":
            waiting.clear()
        found = []
        for event in self.message(message, base):
            if event.kind == "result" and event.id == base.id and waiting:
                event = event._replace(id=waiting[0])
            if event.kind == "call":
                waiting.append(event.id)
            elif event.kind == "result" and event.id in waiting:
                waiting.remove(event.id)
            found.append(self.unique(event, base.id))
        return found


def is_message(record: Record) -> bool:
    """Whether it is a message of one of the three APIs."""
    has_content = "content" in record or "tool_calls" in record
    return has_content and string(record.get("role")).strip().lower() in _ROLES


def _messages(document: Record) -> Any:
    """The last name is that of the first Codex, which was written in TypeScript."""
    return document.get("messages") or document.get("input") or document.get("items")


def _inline(reply: Event) -> list[Event]:
    """Models without native tool calls write their thinking and their calls in the reply."""
    if reply.kind != "reply" or not ("</think>" in reply.text or "<function=" in reply.text):
        return [reply]
    thought, text = "", reply.text
    if text.startswith("<think>"):
        thought, _, text = text.rpartition("</think>")
    text, *calls = re.split(r"(?m)^<function=(?=[\w.-]{1,80}>)", text.lstrip())
    found = [reply._replace(kind="thinking", text=thought[7:].strip())] if thought else []
    found += [reply._replace(text=text.strip())] if text.strip() else []
    for place, call in enumerate(calls):
        name, _, body = call.partition(">")
        fields = (field.partition(">") for field in body.split("<parameter=")[1:])
        given = {key: _value(key, value.partition("</parameter>")[0]) for key, _, value in fields}
        found.append(actions.call_in(reply, f"{reply.id}.call{place}", name, given))
    return found


def _value(key: str, text: str) -> object:
    if key == "view_range":
        return [int(number) for number in re.findall(r"-?\d{1,9}", text)]
    return text.removeprefix("\n").removesuffix("\n")


READER = Chat
