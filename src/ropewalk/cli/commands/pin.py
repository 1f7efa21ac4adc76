"""Pin text or an event, so that compression never drops it and every brief has it.

example:
  ropewalk pin "Never run migrations against production" --reason "we lost a table once"
  ropewalk pin 4be1c09a7d52 --session 9f3c
"""

from argparse import ArgumentParser, Namespace

from ropewalk import facts
from ropewalk.cli.arguments import add_json, add_project
from ropewalk.cli.terminal import print_json
from ropewalk.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="+", metavar="TEXT|REF")
    parser.add_argument("--reason", default="", help="why it must be kept")
    parser.add_argument("--session", metavar="S", help="pin it for this session only")
    add_project(parser)
    parser.add_argument("--global", dest="everywhere", action="store_true", help="for all projects")
    add_json(parser)


def run(args: Namespace) -> None:
    from ropewalk.cli.opening import fresh_archive

    if args.everywhere and (args.session or args.project):
        raise InputError("a --global pin cannot also be for one session or project")
    store = fresh_archive().store
    text = " ".join(args.text)
    session = store.session(args.session).id if args.session else ""
    # A ref is pinned in the project that it comes from.
    elsewhere = session or args.everywhere or (facts.is_ref(text) and not args.project)
    project = "" if elsewhere else store.project(args.project or ".").id
    pin = facts.pin(store, text, args.reason, session, project)
    print_json(pin._asdict()) if args.json else print(f"pinned {pin.id}")
