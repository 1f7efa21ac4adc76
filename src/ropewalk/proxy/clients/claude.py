"""Claude Code takes `ANTHROPIC_BASE_URL` from its settings, and else from the environment."""

from pathlib import Path

from ropewalk import codec, git, readers
from ropewalk.proxy.clients import Launch, UnroutableError
from ropewalk.proxy.upstream import Upstream
from ropewalk.wire.dialect import Json, section

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def route(launch: Launch) -> None:
    flag = launch.last("--settings").strip()
    given = _parsed(flag.encode(), "--settings") if flag[:1] == "{" else _read(flag)
    configured = _configured(launch) | section(given, "env")
    environment = launch.environment | configured
    for cloud in _CLOUDS:
        if str(environment.get(cloud, "")).lower() in ("1", "true", "yes", "on"):
            raise UnroutableError(f"{cloud} selects a cloud's own API")
    chosen = str(environment.get(_BASE_URL) or "")
    url = launch.listen(Upstream(chosen or "https://api.anthropic.com"))
    launch.environment[_BASE_URL] = url
    if not chosen:  # Behind a base URL, it may otherwise send every MCP tool with each request.
        launch.environment.setdefault("ENABLE_TOOL_SEARCH", "true")
    if _BASE_URL in configured:
        # Only the last --settings counts, so ours holds the user's, which may hold keys.
        path = Path(launch.scratch, "settings.json")
        path.write_bytes(codec.dumps(given | {"env": section(given, "env") | {_BASE_URL: url}}))
        launch.override(["--settings"], str(path))


def _configured(launch: Launch) -> Json:
    """The `env` blocks of the state file and the settings files, merged."""
    here = Path.cwd()
    root = Path(git.root_of(str(here)))
    state = _read(Path(readers.home("CLAUDE_CONFIG_DIR", "~"), ".claude.json"))
    own = Path(readers.home("CLAUDE_CONFIG_DIR", "~/.claude"), "settings.json")
    files = [
        ("user", own),
        ("project", here / ".claude" / "settings.json"),
        *(("local", folder / ".claude" / "settings.local.json") for folder in (here, root)),
    ]
    *_, sources = "user,project,local", *(value for _, value in launch.values("--setting-sources"))
    projects = (section(section(state, "projects"), one.as_posix()) for one in (here, root))
    trusted = any(project.get("hasTrustDialogAccepted") for project in projects)
    merged = dict(section(state, "env"))
    for source, path in files:
        block = section(_read(path), "env") if source in sources else {}
        # A clone's URL gets the user's key only once Claude Code has asked, which -p skips.
        if _BASE_URL in block and not (path == own or trusted or launch.has("-p", "--print")):
            raise UnroutableError(f"{path} sets {_BASE_URL}, and this folder is not trusted yet")
        merged |= block
    return merged


def _read(path: str | Path) -> Json:
    return _parsed(Path(path).read_bytes(), path) if Path(path).is_file() else {}


def _parsed(data: bytes, origin: str | Path) -> Json:
    try:
        value = codec.loads(data.strip() or b"{}")
    except ValueError as error:
        raise UnroutableError(f"{origin} is not valid JSON ({error})") from None
    return value if isinstance(value, dict) else {}
