"""Serve search, recall, facts, remember, why and read to an agent, over MCP on stdio.

example:
  claude mcp add ropewalk -- ropewalk mcp     # `ropewalk install` does this, and more
"""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--plugin", action="store_true", help=SUPPRESS)


def run(args: Namespace) -> None:
    from ropewalk.mcp import Service, serve

    offered = True
    if args.plugin:
        from ropewalk.install.plugin import is_redundant

        offered = not is_redundant()
    serve(Service(os.getcwd(), offered))
