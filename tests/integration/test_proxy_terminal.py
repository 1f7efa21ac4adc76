"""`ropewalk run` with the real clients' terminal UIs."""

import json

import pytest
from interactive import chats, prepare
from real_clients import RealClient

pytestmark = pytest.mark.integration


def was_proxied(client, prompt):
    """Return True if the last request that holds the prompt came through ropewalk."""
    *_, last = (one for one in client.requests() if prompt in json.dumps(one["body"]))
    return "x-ropewalk-via" in last["headers"]


def test_codex_uses_the_proxy_with_or_without_its_server_and_leaves_that_alone(
    shared, clients, tmp_path
):
    prepare(client := RealClient("codex", shared, clients, tmp_path / "run"))
    with chats(client) as chat:
        codex = chat()
        for number, command in enumerate(["ropewalk run codex", "codex"] * 2):
            codex.launch(command).terminal.enter(prompt := f"About quokka{number}")
            codex.terminal.wait_for(f"(?s){prompt}.*Worked for")
            codex.quit()
            assert was_proxied(client, prompt) == (command != "codex")


def test_claude_does_not_send_our_address_to_the_proxy_in_its_settings(shared, clients, tmp_path):
    prepare(client := RealClient("claude", shared, clients, tmp_path / "run"))
    path = client.home / ".claude" / "settings.json"
    dead_end = {"HTTPS_PROXY": "http://127.0.0.1:2", "no_proxy": "wiki.test"}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"env": dead_end}))
    with chats(client) as chat:
        chat().launch("ropewalk run claude").ask("About quokka")
    assert was_proxied(client, "About quokka")
