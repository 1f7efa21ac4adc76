"""mini-swe-agent's trajectories, where commands are fenced blocks and results come as the user."""

import re

from ropewalk import actions
from ropewalk.events import Event
from ropewalk.readers._base import Record, objects, seconds, string
from ropewalk.readers.openai_chat import Chat


class MiniSweAgent(Chat):
    client = "mini-swe-agent"

    @staticmethod
    def claims(record: Record) -> bool:
        """Early versions did not name their format."""
        texts = (actions.text_of(one.get("content")) for one in objects(record.get("messages")))
        named = string(record.get("trajectory_format")).startswith("mini-swe-agent")
        return named or any(text.startswith("<returncode>") for text in texts)

    def events(self, record: Record) -> list[Event]:
        environment = ((record.get("info") or {}).get("config") or {}).get("environment") or {}
        self.cwd = string(environment.get("cwd"))
        self.name(record.get("instance_id"))
        return self.conversation(record["messages"])

    def message(self, message: Record, base: Event) -> list[Event]:
        extra = message.get("extra") or {}
        response = extra["response"] if isinstance(extra.get("response"), dict) else {}
        time = base.time or seconds(extra.get("timestamp") or response.get("created"))
        base, role = base._replace(time=time), message.get("role")
        text = actions.text_of(message.get("content"))
        if role in ("user", "exit") and self.memo["waiting"]:
            return [actions.result_in(base, None, text)]
        if role == "user" and self.memo.get("asked") and not extra.get("interrupt_type"):
            return actions.chat_events({"content": text}, base)  # A complaint about the format.
        self.memo["asked"] = self.memo.get("asked") or role == "user"
        if role != "assistant":
            return super().message(message, base)
        usage = actions.usage_of(response.get("usage"))
        base = base._replace(model=string(response.get("model")), usage=usage)
        before, *blocks = re.split(r"```(?:bash|mswea_bash_command)[ \t]*\n", text)
        if len(blocks) != 1 or message.get("tool_calls"):  # The agent runs one command or none.
            return super().message(message, base)
        command, _, after = blocks[0].partition("\n```")
        said = actions.chat_events({"role": role, "content": (before + after).strip()}, base)
        return [*said, actions.call_in(base, f"{base.id}.call", "bash", {"command": command})]


READER = MiniSweAgent
