"""The pieces from which each client's form of the workflow's prompts is made."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ropewalk.events import Verb
from ropewalk.install import toml_table
from ropewalk.workflow import prompts

commands = prompts.commands
# One name everywhere: opencode also reads Claude Code's skills, and must not list ours twice.
SKILL = f"ropewalk-{prompts.skill().name}"


def markdown(body: str, fields: Mapping[str, Any]) -> str:
    """A page with front matter. JSON is YAML, and needs no thought about quoting."""
    lines = [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in fields.items()]
    return "\n".join(["---", *lines, "---", body.strip(), ""])


def toml(**fields: Any) -> str:
    """Top-level keys."""
    return "\n".join([*toml_table.pairs(fields), ""])


def skill_files() -> dict[str, str]:
    """The skill and its references, in the layout that all four clients read."""
    skill = prompts.skill()
    page = markdown(skill.body, {"name": SKILL, "description": skill.description})
    pages = {f"references/{file}": text for file, text in prompts.references().items()}
    return {f"skills/{SKILL}/{file}": text for file, text in ({"SKILL.md": page} | pages).items()}


def tools_for(verbs: Iterable[Verb], spelling: Mapping[Verb, tuple[str, ...]]) -> list[str]:
    """A client's names for what a sub-agent needs."""
    return [tool for verb in verbs for tool in spelling[verb]]
