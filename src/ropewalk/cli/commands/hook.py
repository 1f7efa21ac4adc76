"""Answer a client's hook, whose payload is on standard input. It always exits 0.

example:
  ropewalk hook claude-code < payload.json
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from argparse import ArgumentParser


def add_arguments(parser: "ArgumentParser") -> None:
    parser.add_argument("client", metavar="CLIENT", help="claude-code, codex, gemini or opencode")


def run_raw(words: list[str]) -> int:
    from ropewalk.hooks.running import run

    run(words)
    return 0
