"""Serve the compressing proxy on loopback, for any program that calls a model.

example:
  ropewalk proxy --upstream http://localhost:11434 --port 8787
"""

from argparse import ArgumentParser, Namespace

from ropewalk.cli.terminal import warn
from ropewalk.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--upstream", required=True, metavar="URL", help="the model server")
    parser.add_argument(
        "--port", type=int, default=8787, metavar="N", help="0 for any free one (default: 8787)"
    )
    parser.add_argument(
        "--shadow", action="store_true", help="change nothing, and report what would be saved"
    )


def run(args: Namespace) -> None:
    from ropewalk.proxy import launch
    from ropewalk.proxy.upstream import Upstream

    if not 0 <= args.port < 1 << 16:
        raise InputError(f"--port must be from 0 to 65535, not {args.port}")
    launch.serve(Upstream(args.upstream), args.port, args.shadow, warn)
