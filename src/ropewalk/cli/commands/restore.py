"""Put a deleted session back, so that its client can resume it.

example:
  ropewalk restore 3f2a91c4
"""

from argparse import ArgumentParser, Namespace

from ropewalk.cli.opening import fresh_archive
from ropewalk.display import inert


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="a session's id, or its start")


def run(args: Namespace) -> None:
    archive = fresh_archive()
    session = archive.store.session(args.session)
    for path in archive.restore(session.id):
        print(inert(f"Restored {path}"))
    print(
        inert(
            f"Resume session {session.id} with {session.client} in {session.cwd or 'its folder'}."
        )
    )
