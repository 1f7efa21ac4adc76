import json
import shutil

import pytest
from real_clients import RealClient

pytestmark = pytest.mark.integration

KEY = "ghp_" + "Zq7xW2" * 6


def test_claude_code_resumes_a_deleted_session_that_had_a_secret(
    shared, clients, tmp_path, cli, monkeypatch
):
    claude = RealClient("claude", shared, clients, tmp_path / "run")
    call = {"name": "Bash", "input": {"command": "echo staging is down"}}
    replies = [
        {"thinking": "Look first.", "tool_calls": [call]},
        {"thinking": "So.", "text": "Seen."},
    ]
    claude.run(f"staging fails with {KEY}", script={"bind_thinking": True, "replies": replies})
    monkeypatch.setenv("HOME", str(claude.home))
    (session,) = cli("sessions", "--json")
    shutil.rmtree(claude.home / ".claude" / "projects")

    cli("restore", session["session"][:8])
    before = len(claude.requests())
    script = {"bind_thinking": True, "replies": [{"text": "Still here."}]}
    done = claude.run("--resume", session["session"], "and now?", script=script)

    assert "Still here." in done.stdout
    resumed = [request for request in claude.requests()[before:] if request["method"] == "POST"]
    assert {request["status"] for request in resumed} == {200}
    sent = json.dumps(resumed[-1]["body"]["messages"])
    assert all(
        text in sent for text in ("staging fails with [REDACTED", "staging is down", "Seen.")
    )
    assert KEY not in sent
    assert cli("sessions", "--json")[0]["prompts"] == 2


@pytest.mark.parametrize(
    ("name", "history", "resume"),
    [("codex", ".codex/sessions", "resume"), ("gemini", ".gemini/tmp/project/chats", "--resume")],
)
def test_other_clients_resume_a_deleted_session(
    shared, clients, tmp_path, cli, monkeypatch, name, history, resume
):
    client = RealClient(name, shared, clients, tmp_path / "run")
    client.run(f"staging fails with {KEY}", script={"replies": [{"text": "Seen."}]})
    monkeypatch.setenv("HOME", str(client.home))
    (session,) = cli("sessions", "--json")
    assert (session["prompts"], session["replies"]) == (1, 1)
    shutil.rmtree(client.home / history)

    cli("restore", session["session"])
    client.run(resume, session["session"], "and now?", script={"replies": [{"text": "Here."}]})

    sent = json.dumps(client.requests()[-1]["body"])
    assert "staging fails with [REDACTED" in sent and "Seen." in sent and KEY not in sent
    (session,) = cli("sessions", "--json")
    assert (session["prompts"], session["replies"]) == (2, 2)
