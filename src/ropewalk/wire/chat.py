"""OpenAI's Chat Completions API, and Ollama's native chat, which is nearly the same."""

from collections.abc import Sequence

from ropewalk.actions import arguments, chat_events
from ropewalk.actions.messages import count
from ropewalk.events import Event, Usage
from ropewalk.wire.blocks import (
    IMAGE_TOKENS,
    as_json,
    block_part,
    blocks,
    result_part,
    reworded_block,
    reworded_result,
)
from ropewalk.wire.dialect import Dialect, Json, Part, Role, section

_REASONING = ("reasoning_content", "reasoning", "thinking")
_LISTS = ("thinking_blocks", "tool_calls", "images")
_LEGACY_CALL = "function_call"


class Chat(Dialect):
    name = "chat"

    def parts(self, item: Json) -> list[Part]:
        role = self.role(item)
        if role == "tool":
            return [result_part(item, "content", str(item.get("tool_call_id") or ""))]
        found = [
            Part("reasoning", role, item[key], item[key], field=key)
            for key in _REASONING
            if isinstance(item.get(key), str)
        ]
        for key in ("thinking_blocks", "content"):
            found += [block_part(raw, role)._replace(field=key) for raw in blocks(item.get(key))]
        for image in item.get("images") or ():
            found.append(Part("media", role, "", image, unseen=IMAGE_TOKENS, field="images"))
        if legacy := section(item, _LEGACY_CALL):
            found.append(_call_part({"function": legacy})._replace(raw=legacy, field=_LEGACY_CALL))
        return found + [_call_part(call) for call in blocks(item.get("tool_calls"))]

    def item_events(self, item: Json, base: Event) -> list[Event]:
        return chat_events(item, base)

    def reworded(self, part: Part, text: str) -> Part:
        if part.kind == "result":
            raw = reworded_result(part.raw, "content", text)
        elif part.field == "tool_calls":
            kind, key = _call_keys(part.raw)
            call = section(part.raw, kind)
            as_text = isinstance(call.get(key), str)
            raw = part.raw | {kind: call | {key: text if as_text else arguments(text)}}
        elif part.field == _LEGACY_CALL:
            raw = part.raw | {"arguments": text}
        elif part.field == "images":
            return self.parts(self.message(part.role, text))[0]
        else:
            raw = reworded_block(part, text)
        return part._replace(text=text, raw=raw)

    def rebuilt(self, item: Json, parts: Sequence[Part]) -> Json:
        if self.role(item) == "tool":
            return dict(parts[0].raw)
        fields: dict[str, list[Json]] = {}
        for part in parts:
            fields.setdefault(part.field, []).append(part.raw)
        # A reasoning field is emptied, not removed: some servers require it beside tool calls.
        message = item | {key: "" for key in _REASONING if isinstance(item.get(key), str)}
        message = {key: value for key, value in message.items() if key not in _LISTS}
        content = fields.pop("content", [])
        if any(
            block.keys() - {"type", "text"} or type(block.get("text")) is not str
            for block in content
        ):
            message["content"] = content
        elif content or item.get("content"):
            message["content"] = "\n\n".join(block.get("text", "") for block in content)
        return message | {key: raws if key in _LISTS else raws[0] for key, raws in fields.items()}

    def message(self, role: Role, text: str) -> Json:
        return {"role": role, "content": text}

    def exchange(self, id: str, tool: str, output: str, after: Sequence[Part]) -> list[Json]:
        function = {"name": tool, "arguments": "{}"}
        call = {"id": f"call_{id}", "type": "function", "function": function}
        return [
            self.rebuilt({"role": "assistant", "content": None}, [*after, _call_part(call)]),
            {"role": "tool", "tool_call_id": call["id"], "content": output},
        ]


class Ollama(Chat):
    """Calls have no ids, and their arguments are objects."""

    name = "ollama"

    def exchange(self, id: str, tool: str, output: str, after: Sequence[Part]) -> list[Json]:
        call = {"function": {"name": tool, "arguments": {}}}
        return [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_name": tool, "content": output},
        ]

    def usage(self, payload: Json) -> Usage | None:
        prompt = count(payload.get("prompt_eval_count"))
        return Usage(prompt, count(payload.get("eval_count"))) if prompt else None


def _call_keys(call: Json) -> tuple[str, str]:
    return ("custom", "input") if "custom" in call else ("function", "arguments")


def _call_part(call: Json) -> Part:
    kind, key = _call_keys(call)
    name, given = section(call, kind).get("name"), section(call, kind).get(key, "")
    text = given if isinstance(given, str) else as_json(given)
    id = str(call.get("id") or "")
    return Part("call", "assistant", text, call, id, str(name), field="tool_calls")
