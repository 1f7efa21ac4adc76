"""Compress a request, a transcript or an archived session to a budget.

A request keeps its format; anything else is printed as a request to Anthropic's Messages API.

example:
  ropewalk compress request.json --budget 20k
  ropewalk compress 3f2a91c4 --budget 8000 --pin "never edit vendor/"
"""

import os
import sys
from argparse import ArgumentParser, Namespace

from ropewalk.cli.arguments import positive
from ropewalk.cli.opening import fresh_archive
from ropewalk.cli.terminal import print_json
from ropewalk.errors import InputError
from ropewalk.store import Store

_MOST_BYTES = 256 << 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "what", metavar="FILE|SESSION", help="a file, - for stdin, or a session's id"
    )
    parser.add_argument("--budget", type=positive, required=True, metavar="N", help="in tokens")
    parser.add_argument(
        "--pin", action="append", default=[], metavar="TEXT", help="text to keep whatever is cut"
    )
    parser.add_argument("--json", action="store_true", help="the output is always JSON")


def run(args: Namespace) -> None:
    # Not at the top, because `ropewalk --help` imports every command.
    from ropewalk.compression.documents import compress_bytes, compress_session
    from ropewalk.llm.summary import summariser

    if args.what == "-":
        data, name = sys.stdin.buffer.read(_MOST_BYTES + 1), "standard input"
    elif os.path.isdir(args.what):
        raise InputError(f"{args.what} is a folder; name one file")
    elif os.path.exists(args.what):
        with open(args.what, "rb") as file:
            data, name = file.read(_MOST_BYTES + 1), args.what
    else:
        archive = fresh_archive()
        try:
            session = archive.store.session(args.what)
        except InputError as error:
            raise InputError(f"{args.what} is not a file, and {error}") from None
        print_json(compress_session(archive, session.id, args.budget, args.pin))
        return
    if len(data) > _MOST_BYTES:
        raise InputError(f"{name} is over 256 MiB; index it, and name its session instead")
    store = Store()  # It opens nothing unless a model is set, whose calls it then records.
    options = {"settings": store.settings, "summarise": summariser(store.settings, store)}
    print_json(compress_bytes(data, name, args.budget, pins=args.pin, **options))
