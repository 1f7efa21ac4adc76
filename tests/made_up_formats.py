"""One made-up session in every format, with a given text in every kind of event."""

import json

from made_up import Transcript
from made_up_requests import FORMATS, Talk

from ropewalk.events import Event, Session, Usage
from ropewalk.readers import native

WHEN = "2026-01-02T03:04:05Z"
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-old\n+{}\n*** End Patch"


def write_all(folder, said, output=None, cwd="/shop"):
    """Write the files, and return their paths. `output` is for what tools print."""
    output = output or said
    paths = _claude(folder, said, output, cwd)
    for name, make in _WRITERS.items():
        made = make(said, output, cwd)
        lines = made if name.endswith(".jsonl") else [made]
        text = made if isinstance(made, str) else "".join(f"{json.dumps(x)}\n" for x in lines)
        paths.append(folder / name)
        paths[-1].write_text(text, encoding="utf-8")
    return paths


def requests(said, output=None):
    """A request in each API's format."""
    output = output or said
    for format in FORMATS:
        talk = Talk(format, said, tools=[{"name": "bash"}]).prompt(said)
        talk.run(f"echo {said} > a.py; cat a.py", output, thinking=said).read("a.py", output)
        yield talk.reply(said).prompt("Go on.").work(3, lines=3).request


def _claude(folder, said, output, cwd):
    log = Transcript(folder, cwd=cwd).prompt(said).record("custom-title", customTitle=said)
    log.reply([{"type": "thinking", "thinking": said, "signature": "s"}], input_tokens=9)
    log.call("Bash", f"Exit code 1\nValueError: {output}", True, command=f"make {said}")
    log.call("Read", f"1\t{output}", file_path=f"{cwd}/a.py")
    log.call("Edit", output, file_path=f"{cwd}/a.py", old_string="old", new_string=said)
    log.call("Write", output, file_path=f"{cwd}/b.py", content=said)
    log.call("Bash", output, command=f"make {said}")
    log.call("Bash", output, command=f"cd x && cat > c.py <<'E'\n{said}\nE\nsed -n 1,3p c.py")
    log.call("TodoWrite", todos=[{"content": said, "status": "pending"}])
    log.call("Task", output, prompt=said).reply(said)
    log.prompt("[Request interrupted by user]").prompt(f"No, never use {said}")
    log.record("queue-operation", operation="enqueue", content=said)
    log.record("attachment", attachment={"type": "queued_command", "prompt": said})
    log.prompt(f"<command-name>/do</command-name><command-args>{said}</command-args>")
    log.prompt(said, isMeta=True).compact(said)
    log.call("Bash", f"Exit code 2\nKeyError: {output}", True, command="pytest")
    agent = Transcript(folder, log.session, cwd, agent="1").prompt(said).reply(output)
    saved = folder / log.session / "tool-results" / "b1.txt"
    saved.parent.mkdir()
    saved.write_text(output, encoding="utf-8")
    return [log.path, agent.path, saved]


def _codex(said, output, cwd):
    def item(type, **fields):
        return "response_item", {"type": type, **fields}

    script = f"await tools.exec_command({{cmd: {json.dumps(f'echo {said}')}}})"
    ran = {"type": "CommandExecution", "id": "exec-1", "command": ["sh", "-c", said]}
    used = {"input_tokens": 9, "cached_input_tokens": 4, "output_tokens": 2}
    records = [
        ("session_meta", {"id": "codex-1", "cwd": cwd, "git": {"branch": "main"}}),
        ("turn_context", {"cwd": cwd, "model": "m"}),
        item("message", role="user", content=[{"type": "input_text", "text": said}]),
        ("event_msg", {"type": "user_message", "message": said}),
        item("reasoning", summary=[{"type": "summary_text", "text": said}]),
        item("function_call", call_id="a", name="shell", arguments=json.dumps({"command": [said]})),
        item("function_call_output", call_id="a", output=output),
        item("custom_tool_call", call_id="b", name="apply_patch", input=PATCH.format(said)),
        item("custom_tool_call", call_id="c", name="exec", input=script),
        ("event_msg", {"type": "item_completed", "item": ran | {"aggregated_output": output}}),
        item("message", role="assistant", content=[{"type": "output_text", "text": said}]),
        ("event_msg", {"type": "token_count", "info": {"total_token_usage": used}}),
        ("compacted", {"message": said}),
    ]
    return [{"timestamp": WHEN, "type": kind, "payload": payload} for kind, payload in records]


def _gemini(said, output, cwd):
    result = [{"functionResponse": {"id": "a", "response": {"output": output}}}]
    call = {"id": "a", "name": "run_shell_command", "args": {"command": said}, "result": result}
    reply = {"content": said, "thoughts": [{"description": said}], "tokens": {"input": 9}}
    return [
        {"sessionId": "gemini-1", "projectHash": "h"},
        {"id": "1", "type": "user", "timestamp": WHEN, "content": [{"text": said}]},
        {"id": "2", "type": "gemini", "timestamp": WHEN, "toolCalls": [call], **reply},
        {"$set": {"summary": said}},
    ]


def _gemini_document(*given):
    header, *messages, _ = _gemini(*given)
    return header | {"sessionId": "gemini-2", "messages": messages}


def _opencode(said, output, cwd):
    time = {"created": 1_790_000_000_000}
    state = {"status": "completed", "input": {"command": said}, "output": output}
    parts = [{"type": kind, "text": said} for kind in ("text", "reasoning")]
    parts.append({"type": "tool", "tool": "bash", "callID": "c", "state": state})
    reply = {"id": "m2", "role": "assistant", "time": time, "tokens": {"input": 9}}
    return {
        "info": {"id": "opencode-1", "time": time, "directory": cwd, "title": said},
        "messages": [
            {"info": {"id": "m1", "role": "user", "time": time}, "parts": parts[:1]},
            {"info": reply, "parts": parts},
        ],
    }


def _aider(said, output, cwd):
    edit = f"a.py\n```\n<<<<<<< SEARCH\nold\n=======\n{said}\n>>>>>>> REPLACE\n```"
    printed = output.replace("\n", "\n> ")
    return f"# aider chat started at 2026-01-02 03:04:05\n\n#### {said}\n\n{edit}\n\n> {printed}\n"


def _chat(said, output, cwd):
    return Talk("chat").prompt(said).run(said, output, thinking=said).reply(said).items


def _turns(said, output, **reply):
    asked, answered = ({"role": "user", "content": text} for text in (said, output))
    return [asked, {"role": "assistant", **reply}, answered]


def _mini_swe_agent(said, output, cwd):
    messages = _turns(said, output, content=f"{said}\n```bash\necho {said}\n```")
    return {"trajectory_format": "mini-swe-agent-1", "messages": messages}


def _swe_agent(said, output, cwd):
    return {"trajectory": [], "history": _turns(said, output, content=said, action=f"echo {said}")}


def _native(said, output, cwd):
    events = [
        Event("prompt", "1", said, 1.79e9),
        Event("call", "2", tool="bash", input={"command": said}, output=output),
        Event("reply", "3", said, usage=Usage(9, 2)),
    ]
    return native.dump(Session("native-1", "library", said, cwd=cwd), events).decode()


_WRITERS = {
    "rollout.jsonl": _codex,
    "gemini.jsonl": _gemini,
    "gemini.json": _gemini_document,
    "opencode.json": _opencode,
    "aider.md": _aider,
    "chat.json": _chat,
    "chat.jsonl": _chat,
    "mini.traj.json": _mini_swe_agent,
    "swe.traj": _swe_agent,
    "native.jsonl": _native,
}
