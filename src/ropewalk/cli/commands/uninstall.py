"""Undo `install`. The archive stays.

example:
  ropewalk uninstall
  ropewalk uninstall codex --dry-run
"""

from argparse import ArgumentParser, Namespace

from ropewalk import config
from ropewalk.cli.commands.install import add_clients, carry_out
from ropewalk.install import clients, installer


def add_arguments(parser: ArgumentParser) -> None:
    add_clients(parser, "all that have ropewalk")


def run(args: Namespace) -> int:
    chosen = clients.named(args.clients) or list(filter(installer.has_traces, clients.named()))
    _, code = carry_out(chosen, args.dry_run, remove=True)
    if not chosen:
        print("ropewalk is not installed in any client.")
    print(f"The archive stays in {config.default_home()}.")
    return code
