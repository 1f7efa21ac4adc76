"""List the pins.

example:
  ropewalk pins --project .
"""

from argparse import ArgumentParser, Namespace

from ropewalk import facts
from ropewalk.cli.arguments import add_listing, add_project
from ropewalk.cli.terminal import print_json, print_table, warn


def add_arguments(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("--session", metavar="S", help="only those that hold in this session")
    add_listing(parser, None)


def run(args: Namespace) -> None:
    from ropewalk.cli.opening import fresh_archive

    store = fresh_archive().store
    session = store.session(args.session).id if args.session else None
    project = store.project(args.project).id if args.project else None
    found = facts.pins(store, session, project)[: args.limit]
    if args.json:
        print_json([pin._asdict() for pin in found])
    elif not found:
        warn("nothing is pinned")
    else:
        rows = [
            (
                pin.id,
                _scope(pin, store.projects.name(pin.project)),
                pin.text[:200] + f" ({pin.reason})" * bool(pin.reason),
            )
            for pin in found
        ]
        print_table(("id", "for", "text"), rows)


def _scope(pin: facts.Pin, project: str) -> str:
    if pin.session:
        return f"session {pin.session[:8]}"
    return f"project {project or pin.project[:8]}" if pin.project else "all projects"
