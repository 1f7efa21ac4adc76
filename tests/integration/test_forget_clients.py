"""`forget` finds a brief wherever each real client writes it down."""

import os
from pathlib import Path

import pytest
from real_clients import RealClient
from store_rig import all_bytes

from ropewalk import Archive

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_it_goes_from_the_next_transcript(name, shared, clients, tmp_path, cli, monkeypatch):
    client = RealClient(name, shared, clients, tmp_path / "run")
    monkeypatch.setenv("HOME", str(client.home))
    trust = ["--dangerously-bypass-hook-trust"] * (name == "codex")
    client.run("--version", raw=True)  # Writes the settings that it needs to reach the mock.
    cli("install", name)
    client.run(*trust, "Tidy up. Never mention zebrafish in the docs. Thanks.")
    (first,) = cli("sessions", "--json")
    before = len(client.requests())
    client.run(*trust, "Add refunds.")
    assert "zebrafish" in str(client.requests()[before:])
    cli("forget", first["session"])
    assert b"zebrafish" not in all_bytes(Path(os.environ["ROPEWALK_HOME"]))
    assert Archive().search("refunds")
