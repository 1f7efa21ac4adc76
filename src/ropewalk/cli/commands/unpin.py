"""Remove a pin, given its id, its ref or its text.

example:
  ropewalk unpin 3f9a1c
"""

from argparse import ArgumentParser, Namespace

from ropewalk import facts
from ropewalk.cli.arguments import add_json, add_project
from ropewalk.cli.terminal import print_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pin", nargs="+", metavar="ID|REF|TEXT")
    add_project(parser)
    add_json(parser)


def run(args: Namespace) -> None:
    from ropewalk.store import Store

    store = Store()
    removed = facts.unpin(store, " ".join(args.pin), store.project(args.project or ".").id)
    if args.json:
        print_json([pin._asdict() for pin in removed])
    else:
        print("unpinned", *(pin.id for pin in removed))
