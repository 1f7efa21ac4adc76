"""Serves the archive's tools over MCP on stdio, until the input closes."""

from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from ropewalk import __version__, ingest, log
from ropewalk.archive.tools import Tool, tools
from ropewalk.errors import InputError, RopewalkError
from ropewalk.events import framed
from ropewalk.store import Store

# Claude Code and Codex show only this and the tools' names, until the model looks a tool up.
INSTRUCTIONS = "Memory of past sessions: search before redoing work; recall opens a [ref]."
PATIENCE = 1.5  # Seconds to wait for a lock, so that a call cannot hold up the exit for long.


def serve(store: Store, cwd: str, offered: bool = True) -> None:
    """Answer one client. Unless `offered`, there are no tools."""

    def tools_for(context: ServerRequestContext[Any]) -> list[Tool]:
        session = dict(context.meta or {}).get("sessionId")  # Only Codex says.
        return tools(store, cwd, session if isinstance(session, str) else None) * offered

    async def list_tools(context: ServerRequestContext[Any], _: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_definition, tools_for(context))))

    async def call_tool(
        context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        # Not in a thread: a call that was read is then answered, even if the input closes next.
        text, failed = _answer(store, tools_for(context), call.name, call.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    server = Server(
        "ropewalk",
        version=__version__,
        instructions=INSTRUCTIONS if offered else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )

    async def run() -> None:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    anyio.run(run)


def _definition(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters,
        annotations=types.ToolAnnotations(read_only_hint=True) if tool.read_only else None,
    )


def _answer(
    store: Store, offered: list[Tool], name: str, arguments: dict[str, Any]
) -> tuple[str, bool]:
    """The reply, and whether it is an error."""
    by_name = {tool.name: tool for tool in offered}
    try:
        if name not in by_name:
            raise InputError(f"no tool is named {name[:40]!r}; there are {', '.join(by_name)}")
        backlog = _pick_up(store)
        note = framed(f"{backlog} changed transcripts are not read yet.") if backlog else ""
        return f"{by_name[name](**arguments)}\n{note}".strip(), False
    except InputError as error:
        return framed(str(error)), True
    except Exception as error:
        log.fault(store.home, f"mcp {name}", error)
        cause = error if isinstance(error, RopewalkError | OSError) else type(error).__name__
        return framed(f"ropewalk failed: {cause}. `ropewalk doctor` may tell why."), True


def _pick_up(store: Store) -> int:
    """A first index can take minutes, which an agent should not wait for."""
    if store.transcripts.any_file_seen():
        return ingest.refresh(store)
    return ingest.index(store, seconds=1).backlog
