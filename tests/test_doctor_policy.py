"""`doctor` names the setting, in whichever layer, that keeps a client from running our hooks."""

import pytest
from run_rig import managed, write  # noqa: F401

from ropewalk.install.clients import claude_code

USER, PROJECT = "../home/.claude/settings.json", ".claude/settings.json"
LOCAL, SERVER = ".claude/settings.local.json", "../home/.claude/remote-settings.json"
MANAGED, PART = "../etc/managed-settings.json", "../etc/managed-settings.d/10-hooks.json"
OFF, ON = {"disableAllHooks": True}, {"disableAllHooks": False}
MANAGED_ONLY, PLUGINS_ONLY = (
    {"allowManagedHooksOnly": True},
    {"strictPluginOnlyCustomization": True},
)
PLUGIN = {"enabledPlugins": {"ropewalk@ropewalk": True}}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        *(({file: OFF}, "disableAllHooks") for file in (USER, PROJECT, LOCAL, MANAGED, SERVER)),
        *(({file: MANAGED_ONLY}, "allowManagedHooksOnly") for file in (MANAGED, PART, SERVER)),
        ({USER: OFF, PROJECT: ON}, "disableAllHooks"),
        ({USER: OFF, LOCAL: ON}, ""),
        ({USER: OFF, MANAGED: ON}, ""),
        ({USER: MANAGED_ONLY}, ""),
        ({MANAGED: MANAGED_ONLY | PLUGIN}, ""),
        ({MANAGED: MANAGED_ONLY, USER: PLUGIN}, "allowManagedHooksOnly"),
        ({SERVER: MANAGED_ONLY, USER: {"env": {"ANTHROPIC_BASE_URL": "http://gateway"}}}, ""),
        ({MANAGED: PLUGINS_ONLY}, "strictPluginOnlyCustomization"),
        ({MANAGED: PLUGINS_ONLY, USER: PLUGIN}, ""),
        ({USER: {"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}}, "CLAUDE_CODE_SAFE_MODE"),
    ],
)
def test_what_stops_claude_codes_hooks_is_named(files, named):
    for path, content in files.items():
        write(path, content)
    found = [" ".join(hindrance[:2]) for hindrance in claude_code.hindrances()]
    assert [named in text for text in found] == [True] * bool(named)
