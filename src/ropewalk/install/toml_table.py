"""Appends our server's table to Codex's TOML and takes it out, leaving all other bytes alone.

Codex edits the file too, and moves comments, so the table is found by its header and not by marks.
tomlkit would not do: it regroups arrays of tables, and deletes the comment below a table with it.
"""

import json
import re
import tomllib
from typing import Any

from ropewalk.install.launch import MARK

NAME = "mcp_servers.ropewalk"
_PARTS = r"""\s*\.\s*""".join(rf"""["']?{part}["']?""" for part in NAME.split("."))
# Its header or a sub-table's, and the lines up to the last one before the next header.
_TABLE = re.compile(
    rf"(?:\r?\n){{0,2}}(?:^|(?<=\A\ufeff))[ \t]*\[[ \t]*{_PARTS}[ \t]*[.\]][^\r\n]*+"
    r"(?:(?:\s++|#[^\r\n]*+)++[^\s\[#][^\r\n]*+)*+",
    re.MULTILINE,
)


def parsed(text: str) -> dict[str, Any]:
    """The file's values. Raises ValueError."""
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def server(text: str) -> dict[str, Any]:
    """The table, whoever wrote it."""
    servers = parsed(text).get("mcp_servers", {})
    table = servers.get("ropewalk", {}) if isinstance(servers, dict) else None
    if not isinstance(table, dict):
        raise ValueError(f"{NAME} must be a table")
    return table


def is_ours(table: dict[str, Any]) -> bool:
    """Whether `install` wrote it."""
    return MARK in " ".join(map(str, table.get("args", ())))


def added(text: str, table: dict[str, Any]) -> str:
    """The text with the table at its end, before the last line break."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = [f"[{NAME}]", *pairs(table)]
    if not text.strip("\ufeff"):
        return text + newline.join([*lines, ""])
    body = text.removesuffix("\n").removesuffix("\r")
    new = newline.join([body, "", *lines]) + text[len(body) :]
    try:
        parsed(new)
    except ValueError:
        raise ValueError("mcp_servers must be written as [mcp_servers.NAME] tables") from None
    return new


def removed(text: str) -> str:
    """The text without our table and what Codex has added below it."""
    if not is_ours(server(text)):
        return text
    new = _TABLE.sub("", text)
    if text.removeprefix("\ufeff").startswith(f"[{NAME}]"):
        new = re.sub(r"(?<![^\ufeff])(?:\r?\n)+", "", new, count=1)
    expected = parsed(text)
    del expected["mcp_servers"]["ropewalk"]
    if {"mcp_servers": {}} | parsed(new) != expected:
        raise ValueError(f"{NAME} must be written as a table of its own")
    return new


def pairs(table: dict[str, Any]) -> list[str]:
    """The `key = value` lines of a table that holds strings, numbers, lists and tables of those."""
    return [f"{_key(key)} = {_spelled(value)}" for key, value in table.items()]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _spelled(name)


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return json.dumps(value, ensure_ascii=False)
