"""Show the working state, as the agent gets it.

example:
  ropewalk brief                                  # what a new session here is told
  ropewalk brief --session 3f2a91c4 --budget 3k   # what that one is told after a compaction
"""

from argparse import ArgumentParser, Namespace

from ropewalk.cli.arguments import add_json, positive
from ropewalk.cli.opening import fresh_archive
from ropewalk.cli.terminal import print_document, print_json, warn


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--session", metavar="S", help="a session's id or its start")
    parser.add_argument("--agent", default="", metavar="ID", help="a sub-agent of that session")
    parser.add_argument("--budget", type=positive, metavar="N", help="at most N tokens")
    add_json(parser)


def run(args: Namespace) -> None:
    archive = fresh_archive()
    session = None if args.session is None else archive.store.session(args.session).id
    text = archive.brief(session, args.budget, agent=args.agent)
    if args.json:
        print_json({"session": session, "text": text})
    elif text:
        print_document(f"{text}\n")
    elif args.budget and archive.brief(session, agent=args.agent):
        warn(f"no line of the brief fits in {args.budget} tokens; try --budget 150")
