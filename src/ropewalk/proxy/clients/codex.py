"""Codex takes its provider from layers of TOML, of which `-c` is the top one."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from ropewalk import codec, readers
from ropewalk.proxy.clients import Launch, UnroutableError
from ropewalk.proxy.upstream import Upstream
from ropewalk.wire.dialect import Json, section

_OVERRIDE = ("-c", "--config")
_SYSTEM_FILE = Path("/etc/codex/config.toml")
# Each request shows which login it is under, wherever that is kept and however it changes.
_DEFAULT = Upstream("https://api.openai.com/v1", "https://chatgpt.com/backend-api/codex")
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}


def route(launch: Launch) -> None:
    layers = list(_layers(launch))

    def setting(*keys: str) -> str:
        found = (reduce(section, keys[:-1], layer).get(keys[-1]) for layer in reversed(layers))
        return str(next((value for value in found if value is not None), ""))

    provider = setting("model_provider") or "openai"
    if launch.has("--oss"):
        provider = launch.last("--local-provider") or setting("oss_provider")
    if provider in _LOCAL_PORTS:
        port = launch.environment.get("CODEX_OSS_PORT") or _LOCAL_PORTS[provider]
        chosen = launch.environment.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        launch.environment["CODEX_OSS_BASE_URL"] = launch.listen(Upstream(chosen))
        return
    keys = (
        ["openai_base_url"] if provider == "openai" else ["model_providers", provider, "base_url"]
    )
    chosen = setting(*keys)
    if provider != "openai" and (not chosen or "." in provider or setting(*keys[:2], "aws")):
        raise UnroutableError(f"the provider {provider!r} has no base_url that can be replaced")
    url = launch.listen(Upstream(chosen) if chosen else _DEFAULT)
    launch.override(_OVERRIDE, f"{'.'.join(keys)}={codec.dumps(url).decode()}")


def _layers(launch: Launch) -> Iterator[Json]:
    """Lowest first. A project's file is not one: Codex lets it choose no provider."""
    home = Path(readers.home("CODEX_HOME", "~/.codex"))
    files = [_SYSTEM_FILE]
    if not launch.has("--ignore-user-config"):
        files.append(home / "config.toml")
    if profile := launch.last("-p", "--profile"):
        files.append(home / f"{profile}.config.toml")
    for path in filter(Path.is_file, files):
        try:
            yield tomllib.loads(path.read_text("utf-8-sig"))
        except ValueError as error:
            raise UnroutableError(f"{path} is not valid TOML ({error})") from None
    for _, override in launch.values(*_OVERRIDE):
        key, _, text = override.partition("=")
        value: Any = text.strip().strip("\"'")
        with suppress(ValueError):
            value = tomllib.loads(f"value={text}")["value"]
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        yield value
