"""Serves the archive's tools over MCP on stdio, until the input closes."""

import sys

from ropewalk import codec
from ropewalk.mcp import opening
from ropewalk.mcp.service import Service

__all__ = ["Service", "serve"]


def serve(service: Service) -> None:
    """Answer one client. The SDK takes over at the first message that is more than an opening."""
    answered: list[bytes] = []
    for line in sys.stdin.buffer:
        reply = opening.reply(line, service)
        if reply is None:
            from ropewalk.mcp import server

            server.run(service, answered, line)
            return
        answered.append(line)
        if reply:
            sys.stdout.buffer.write(codec.dumps(reply) + b"\n")
            sys.stdout.buffer.flush()
