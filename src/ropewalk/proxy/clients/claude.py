"""Claude Code takes `ANTHROPIC_BASE_URL` from its settings, and else from the environment."""

from pathlib import Path

from ropewalk import codec, config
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
    """The `env` blocks of the settings files, merged."""
    moved = launch.environment.get("CLAUDE_CONFIG_DIR")
    files = {
        "user": Path(moved or Path.home() / ".claude", "settings.json"),
        "project": Path.cwd() / ".claude" / "settings.json",
        "local": Path.cwd() / ".claude" / "settings.local.json",
    }
    sources = [",".join(files), *(value for _, value in launch.values("--setting-sources"))][-1]
    merged: Json = {}
    for source, path in files.items():
        block = section(_read(path), "env") if source in sources else {}
        if _BASE_URL in block and path != files["user"] and not _is_trusted(launch):
            # It came with a clone. Only Claude Code's own question may let it have the user's key.
            raise UnroutableError(f"{path} sets {_BASE_URL}, and this folder is not trusted yet")
        merged |= block
    return merged


def _is_trusted(launch: Launch) -> bool:
    if launch.has("-p", "--print"):  # Claude Code does not ask then.
        return True
    state = Path(launch.environment.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    projects = section(_read(state), "projects")
    folders = (Path.cwd(), Path(config.checkout_root(str(Path.cwd())) or Path.cwd()))
    return any(section(projects, one.as_posix()).get("hasTrustDialogAccepted") for one in folders)


def _read(path: str | Path) -> Json:
    return _parsed(Path(path).read_bytes(), path) if Path(path).is_file() else {}


def _parsed(data: bytes, origin: str | Path) -> Json:
    try:
        value = codec.loads(data.strip() or b"{}")
    except ValueError as error:
        raise UnroutableError(f"{origin} is not valid JSON ({error})") from None
    return value if isinstance(value, dict) else {}
