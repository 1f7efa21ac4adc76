"""Run a coding agent behind the compressing proxy.

example:
  ropewalk run claude --continue
  ropewalk run --shadow codex exec "fix the tests"
"""

from argparse import REMAINDER, ArgumentParser, Namespace

from ropewalk.cli.terminal import warn
from ropewalk.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [--shadow] CLIENT [ARGS...]"
    parser.add_argument(
        "--shadow", action="store_true", help="change nothing, and report what would be saved"
    )
    parser.add_argument(
        "command",
        nargs=REMAINDER,
        metavar="CLIENT [ARGS...]",
        help="claude, codex or opencode, with its own arguments",
    )


def run(args: Namespace) -> int:
    words = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not words:
        raise InputError("name a client to run, as in `ropewalk run claude`")
    from ropewalk.proxy import launch

    return launch.run(words[0], words[1:], args.shadow, warn)
