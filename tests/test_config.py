import os
from pathlib import Path

import pytest

from ropewalk import InputError, config


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return str(path)


@pytest.fixture
def user_file():
    return Path(os.environ["ROPEWALK_HOME"]) / "config.toml"


def test_later_layers_win_and_say_so(user_file, repository, monkeypatch, cli):
    project = repository("shop")
    (project / "web").mkdir()
    user = write(user_file, "\ufeff[Brief]\r\nbudget = 700\r\nsubagent = 'FULL'\r\n")
    local = write(project / ".ropewalk" / "config.toml", "brief.budget = 500\nfacts.enabled = true")
    monkeypatch.setenv("ROPEWALK_FACTS_ENABLED", "Off")
    rows = {
        r["key"]: (r["value"], r["source"]) for r in cli("config", "--json", cwd=project / "web")
    }
    assert rows["brief.subagent"] == ("full", user)
    assert rows["brief.budget"] == (500, local)
    assert rows["facts.enabled"] == (False, "ROPEWALK_FACTS_ENABLED")
    assert rows["memory.enabled"] == (True, "default")


def test_a_cloned_project_cannot_name_an_endpoint_or_lift_an_exclusion(user_file):
    write(user_file, "archive.exclude = ['bank']")
    write(Path(".ropewalk/config.toml"), "model.url = 'http://example.com'\narchive.exclude = []")
    assert config.load() == config.Settings(archive_exclude=("bank",))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[brief]\nbudgit = 5", "brief.budgit"),
        ("brief.budget = 'lots'", "whole number"),
        ("compress.trigger = 70", "at most 1"),
        ("facts.enabled = 2", "true or false"),
        ("[brief", "not valid"),
    ],
)
def test_a_mistake_is_named_with_its_file(user_file, text, named):
    write(user_file, text)
    with pytest.raises(InputError, match=rf"config\.toml.*{named}"):
        config.load()
