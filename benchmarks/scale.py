"""Each feature through each interface that offers it, as the history grows.

`python -m benchmarks.scale tiny 10 long` chooses histories: `tiny`, so many copies of the corpus,
`many` (20,000 short sessions) or `long` (one of 500 MB, which is then the session at hand).
"""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from made_up import Transcript
from made_up_histories import many_short, one_long
from viewer_rig import serving

from benchmarks.harness import ROPEWALK, ms, process_ms, scratch
from benchmarks.histories import claude_history
from ropewalk import Archive

QUERY = "connection timeout"
_CODE = "".join(f"def step_{n}(cart):\n    return cart.total + {n}\n\n" for n in range(300))


def measure(home: Path, history: str) -> dict[str, tuple[float, float]]:
    """Milliseconds by feature and interface: the first use, and the median of the next ones."""
    (shop := home / "shop").mkdir()
    (file := shop / "cart.py").write_text(_CODE)
    log = Transcript(home / ".claude" / "projects" / "shop", cwd=shop)
    if history == "long":
        log = one_long(home, 500, shop)
    elif history == "many":
        many_short(home, 20_000)
    elif history != "tiny":
        claude_history(home, int(history))
    log.prompt(f"Fix the {QUERY}. Never edit vendor/.")
    log.call("Write", "Done.", file_path=str(file), content=_CODE).reply("It is fixed.")
    times = {"index, CLI": (process_ms([ROPEWALK, "index"]), process_ms([ROPEWALK, "index"]))}
    archive, session = Archive(), log.session
    ref = archive.search(QUERY, project=shop)[0].ref
    commands = {
        "search": ["search", QUERY],
        "question": ["search", "why did the tests fail after the merge?"],
        "sessions": ["sessions", "--limit", 20],
        "show": ["show", ref],
        "facts": ["facts", "--project", "."],
        "why": ["why", "cart.py:2"],
        "brief": ["brief", "--session", session],
        "read": ["read", "cart.py", "--about", "step_7"],
        "compress": ["compress", session, "--budget", 1000],
        "inspect": ["inspect", session],
        "stats": ["stats"],
        "all facts": ["facts", "--limit", 20],
        "exact search": ["search", "--exact", "No such file or directory"],
        "fix": ["search", "--error", "ModuleNotFoundError: No module named 'cart'"],
        "pins": ["pins"],
        "export": ["export", session],
    }
    payload = {"session_id": session, "transcript_path": str(log.path), "cwd": str(shop)}
    with chdir(shop), _mcp() as tool, _web() as page:
        work = {f"{n}, CLI": partial(process_ms, [ROPEWALK, *w]) for n, w in commands.items()}
        for event in ("SessionStart", "UserPromptSubmit", "Stop"):
            stdin = json.dumps(payload | {"hook_event_name": event}).encode()
            work[f"{event}, hook"] = partial(process_ms, [ROPEWALK, "hook", "claude-code"], stdin)
        work |= {
            "search, library": partial(archive.search, QUERY),
            "show, library": partial(archive.show, ref),
            "facts, library": partial(archive.facts, "."),
            "why, library": partial(archive.why, file, 2),
            "brief, library": partial(archive.brief, session),
            "read, library": partial(archive.read, file, "step_7"),
            "inspect, library": partial(archive.inspect, session),
            "stats, library": archive.stats,
            "search, MCP": partial(tool, "search", query=QUERY, all_projects=True),
            "show, MCP": partial(tool, "recall", ref=ref),
            "facts, MCP": partial(tool, "facts"),
            "why, MCP": partial(tool, "why", path="cart.py", line=2),
            "read, MCP": partial(tool, "read", path="cart.py", about="step_7"),
            "search, web": partial(page, "search", q=QUERY),
            "sessions, web": partial(page, "sessions"),
            "show, web": partial(page, "session", ref=ref),
            "brief, web": partial(page, "brief", session=session),
            "inspect, web": partial(page, "inspect", session=session),
        }
        for name, call in work.items():
            first = ms(call)
            times[name] = (
                first,
                statistics.median(ms(call) for _ in range(5 if first < 2000 else 1)),
            )
    return times


@contextmanager
def _mcp() -> Iterator[Callable[..., None]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([ROPEWALK, "mcp"], text=True, **pipes) as server:

        def ask(method: str, **params: object) -> None:
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            assert not json.loads(server.stdout.readline())["result"].get("isError")

        client = {"name": "benchmark", "version": "1"}
        ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        yield lambda name, **arguments: ask("tools/call", name=name, arguments=arguments)


@contextmanager
def _web() -> Iterator[Callable[..., bytes]]:
    with serving() as link:
        address, _, token = link.partition("#token=")

        def get(name: str, **query: str) -> bytes:
            headers = {"Authorization": f"Bearer {token}"}
            request = Request(f"{address}api/{name}?{urlencode(query)}", headers=headers)
            return build_opener(ProxyHandler({})).open(request).read()

        yield get


def main() -> None:
    histories = sys.argv[1:] or ["tiny", "1", "10", "50", "many", "long"]
    columns = []
    for history in histories:
        with scratch() as home:
            columns.append(measure(home, history))
    print(f"{'ms: first use, later':<24}" + "".join(f"{history:>16}" for history in histories))
    for name in sorted(columns[0]):
        print(f"{name:<24}" + "".join("{:>9.0f}{:>7.0f}".format(*one[name]) for one in columns))


if __name__ == "__main__":
    main()
