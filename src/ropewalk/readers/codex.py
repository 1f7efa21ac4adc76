"""Codex's rollouts: JSON lines of what the model saw, and of events that mostly repeat it."""

import os
import re
import time
from collections.abc import Iterator
from zlib import crc32

from ropewalk import actions
from ropewalk.events import Event, Session
from ropewalk.readers._base import Reader, Record, seconds, string
from ropewalk.readers._files import home, inside, names, walk

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_PATCH_HEADS = {"add": "Add", "delete": "Delete", "update": "Update"}


class Codex(Reader):
    client = "codex"

    @staticmethod
    def history() -> Iterator[str]:
        for folder in ("sessions", "archived_sessions"):
            yield from walk(os.path.join(_home(), folder), (".jsonl", ".jsonl.zst"), 3)

    @staticmethod
    def claims(record: Record) -> bool:
        return record.get("type") in _TYPES and "payload" in record

    @classmethod
    def restore_path(cls, origin: str, session: Session) -> str:
        name = names(origin)[-1]
        if not re.match(r"rollout-\d{4}-\d\d-\d\dT", name):
            started = time.strftime("%Y-%m-%dT%H-%M-%S", time.localtime(session.started))
            name = f"rollout-{started}-{session.id}.jsonl"
        return inside(_home(), "sessions", *name[8:18].split("-"), name)

    def events(self, record: Record) -> list[Event]:
        kind = record.get("type")
        if kind not in _TYPES:
            return []
        payload = record["payload"]
        if kind == "session_meta":
            self._meta(payload)
        elif kind == "turn_context":
            self.memo["cwd"] = string(payload.get("cwd"))
            self.memo["model"] = string(payload.get("model"))
        elif kind == "compacted":
            base = self._base(record)
            # What it keeps was all told before, unless the file begins here.
            kept = () if "turn" in self.memo else payload.get("replacement_history") or ()
            said = (
                self._item(one, self._base(record)) for one in kept if one.get("role") == "user"
            )
            found = [event for events in said for event in events if event.kind == "prompt"]
            if found:
                self.memo["prompt"] = None
            return [*found, base._replace(kind="summary", text=string(payload.get("message")))]
        elif kind == "response_item":
            return self._item(payload, self._base(record))
        elif kind == "event_msg":
            return self._event(payload, self._base(record))
        return []

    def _meta(self, meta: Record) -> None:
        """A fork replays its parent's `session_meta` after its own."""
        if self.memo.get("named"):
            return
        self.id, self.memo["named"] = string(meta["id"]), True
        source, git = meta.get("source"), meta.get("git") or {}
        spawned = source.get("subagent") if isinstance(source, dict) else None
        spawn = spawned.get("thread_spawn", {}) if isinstance(spawned, dict) else {}
        parent = string(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))
        if (parent or spawned) and not meta.get("forked_from_id"):
            root = string(meta.get("session_id"))  # Differs from the parent when agents nest.
            self.agent, self.id = self.id, root if root not in ("", self.id) else parent or self.id
        self.cwd = string(meta.get("cwd")) or self.cwd
        self.branch, self.remote = string(git.get("branch")), string(git.get("repository_url"))

    def _base(self, record: Record) -> Event:
        """Records have no id of their own, so their time and place within it make one."""
        self.id = self.id or self.made_up_id("")
        when, memo = string(record.get("timestamp")), self.memo
        if when > memo.get("when", ""):
            memo["when"], memo["place"] = when, 0
        memo["place"] = memo.get("place", 0) + 1
        id, cwd = f"{memo.get('when', '')}/{memo['place']}", memo.get("cwd") or self.cwd
        self.cwd = self.cwd or cwd
        model = memo.get("model", "")
        return Event(
            "notice", id, "", seconds(when), self.agent, cwd=cwd, branch=self.branch, model=model
        )

    def _item(self, item: Record, base: Event) -> list[Event]:
        if item.get("role") == "assistant":
            base = base._replace(turn=base.id)
        found = []
        for event in actions.responses_events(item, base):
            if event.kind in ("prompt", "task"):
                # Codex adds new kinds of tagged context often. If it was typed, an event says so.
                if re.fullmatch(r"(?s)<([a-z]+_[a-z_]+)[ >].*</\1>", event.text):
                    event = event._replace(kind="notice", id=f"{event.id}.tagged")
                elif not self._is_new(event, "item"):
                    continue
            elif event.kind == "interrupt":
                event = self._interrupt(event)
            elif event.kind == "thinking" and not event.text:
                continue
            elif event.kind == "call":
                self.memo["prompt"] = None
                self.memo["script"] = (
                    _marks(event) if event.tool == "exec" else self.memo.get("script")
                )
            elif event.kind == "result" and self.memo.pop("script_failed", False):
                event = event._replace(failed=True)
            elif event.kind == "reply":
                self.memo["prompt"] = None
            found.append(self.unique(event, base.id))
        return found

    def _event(self, payload: Record, base: Event) -> list[Event]:
        kind = payload.get("type")
        item = payload["item"] if kind == "item_completed" else {}
        if kind == "user_message" or item.get("type") == "UserMessage":
            said = actions.user_events(payload.get("message") or item.get("content"), base)
            return [e for e in said if e.kind in ("prompt", "task") and self._is_new(e, "event")]
        if kind == "token_count" and (info := payload.get("info")):
            total = list(actions.usage_of(info.get("total_token_usage")) or ())
            if total != self.memo.get("total"):
                self.memo["total"] = total
                usage = actions.usage_of(info.get("last_token_usage"))
                return [base._replace(kind="usage", usage=usage)] if usage else []
        elif kind == "turn_aborted" and payload.get("reason", "interrupted") == "interrupted":
            return [self._interrupt(base)]
        elif kind == "thread_name_updated":
            self.name(payload.get("thread_name"))
        elif string(item.get("id")).startswith("exec-"):
            return self._scripted(item, base)
        return []

    def _is_new(self, prompt: Event, form: str) -> bool:
        """A prompt is recorded as an item and as an event, in either order."""
        if self.memo.get("prompt") not in (None, form):
            self.memo["prompt"] = None
            return False
        self.memo["prompt"], self.memo["turn"] = form, prompt.id
        return True

    def _interrupt(self, base: Event) -> Event:
        """This too is recorded twice, so both get one id."""
        id = self.memo.get("turn", base.id)
        return base._replace(kind="interrupt", id=id, text=base.text or "<turn_aborted>")

    def _scripted(self, item: Record, base: Event) -> list[Event]:
        """What a script did in code mode, where its text does not show that."""
        shown = self.memo.get("script") or []
        given: Record
        if item.get("type") == "CommandExecution":
            from urllib.parse import unquote

            folder = unquote(re.sub(r"^file://(?:/(?=[A-Za-z]:))?", "", string(item.get("cwd"))))
            tool, output = "exec_command", item.get("aggregated_output")
            given = {"cmd": actions.command_line(item["command"]), "workdir": folder}
        elif item.get("type") == "FileChange":
            tool, output = "apply_patch", item.get("stdout") or item.get("stderr")
            given = {"input": "".join(_patch(*change) for change in item["changes"].items())}
        else:
            return []
        call = actions.call_in(base, item["id"], tool, given)
        failed = item.get("status") in ("failed", "declined")
        if not set(_marks(call)) <= set(shown):
            return [call, actions.result_in(base, call.id, string(output), failed)]
        self.memo["script_failed"] = failed and len(shown) == 1
        return []


def _home() -> str:
    return home("CODEX_HOME", "~/.codex")


def _marks(call: Event) -> list[int]:
    """A fingerprint of each command that a call runs and each file that it changes."""
    named = (a.command or a.path for a in actions.of(call) if not a.via_shell)
    return sorted({crc32(name.encode("utf-8", "replace")) for name in named if name})[:100]


def _patch(path: str, change: Record) -> str:
    head = f"*** {_PATCH_HEADS[change['type']]} File: {path}\n"
    if change.get("move_path"):
        head += f"*** Move to: {change['move_path']}\n"
    if change["type"] == "add":
        return head + "".join(f"+{line}\n" for line in change["content"].splitlines())
    return head + string(change.get("unified_diff")) + "\n"


READER = Codex
