"""Settings: the store's `config.toml`, then the project's, then `ROPEWALK_*` variables."""

import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ropewalk.errors import InputError
from ropewalk.git import root_of


class Settings(NamedTuple):
    """`compress_trigger` is `trigger` under `[compress]`, or `ROPEWALK_COMPRESS_TRIGGER`."""

    archive_exclude: tuple[str, ...] = ()
    brief_budget: int = 1000
    brief_every_command: bool = False
    brief_sections: tuple[str, ...] = ()
    brief_subagent: str = "short"
    compress_enabled: bool = True
    compress_min_messages: int = 6
    compress_policy: str = "cache"
    compress_protected_exchanges: int = 5
    compress_target: float = 0.2
    compress_trigger: float = 0.7
    curate_budget: int = 2000
    curate_cache_mb: int = 20
    curate_hook: bool = False
    facts_enabled: bool = True
    memory_enabled: bool = True
    model_api: str = "openai"
    model_index_calls: int = 100
    model_key_env: str = ""
    model_name: str = ""
    model_timeout: float = 30.0
    model_url: str = ""
    model_window: int = 0
    proxy_prices: tuple[str, ...] = ()
    proxy_window: int = 0
    semantic_model: str = ""
    disable: bool = False


class Value(NamedTuple):
    """A setting's value, and the file or variable that gave it."""

    value: Any
    origin: str


_DEFAULTS = Settings()._asdict()
_CHOICES = {
    "brief_subagent": ("none", "short", "full"),
    "compress_policy": ("cache", "gradual"),
    "model_api": ("openai", "anthropic"),
}
_SHARES = ("compress_target", "compress_trigger")
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
# A project's file comes with a clone, so it gets no say in endpoints, models or the store.
_PROJECT_SECTIONS = ("brief", "compress", "facts", "memory")
_PROJECT_NAMES = ("curate_budget",)


def default_home() -> str:
    """The store's folder: `ROPEWALK_HOME`, or the platform's folder for user data."""
    if chosen := os.environ.get("ROPEWALK_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    # platformdirs knows this too, but its import would double a hook's time.
    if sys.platform == "win32":
        data = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        data = "~/Library/Application Support"
    else:
        data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return os.path.join(os.path.expanduser(data), "ropewalk")


def load(home: str | None = None, cwd: str | None = None) -> Settings:
    """The settings in force for work in `cwd`."""
    return Settings(**{name: found.value for name, found in explain(home, cwd).items()})


def explain(home: str | None = None, cwd: str | None = None) -> dict[str, Value]:
    """Every setting with its value and origin."""
    values = {name: Value(default, "default") for name, default in _DEFAULTS.items()}
    folder = os.path.abspath(cwd or ".")
    project_file = os.path.join(root_of(folder), ".ropewalk", "config.toml")
    user_file = os.path.join(home or default_home(), "config.toml")
    for name, given in _in_file(user_file):
        if name not in _DEFAULTS:
            raise InputError(f"{user_file}: no setting is named {dotted(name)}")
        values[name] = _checked(name, given, user_file)
    for name, given in _in_file(project_file) if project_file != user_file else ():
        if name not in _DEFAULTS:  # A colleague may have a newer ropewalk.
            print(
                f"ropewalk: {project_file}: no setting is named {dotted(name)!r}", file=sys.stderr
            )
        elif name.startswith(_PROJECT_SECTIONS) or name in _PROJECT_NAMES:
            values[name] = _checked(name, given, project_file)
    for name in _DEFAULTS:
        variable = f"ROPEWALK_{name.upper()}"
        if text := os.environ.get(variable):
            values[name] = _checked(name, text, variable)
    return values


def switched_on(variable: str) -> bool:
    """Whether a variable is set to anything but "off". No broken config file can change that."""
    return _BOOLEANS.get(os.environ.get(variable, "").strip().lower() or "off", True)


def team_url() -> str:
    """Where the team archive is; empty if there is none. Its password keeps it out of files."""
    return os.environ.get("ROPEWALK_TEAM_URL", "").strip()


def dotted(name: str) -> str:
    """A setting's name as the config file spells it."""
    return name.replace("_", ".", 1)


def _in_file(path: str) -> Iterator[tuple[str, Any]]:
    if not os.path.isfile(path):
        return
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            document = tomllib.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}") from None
    for section, table in document.items():
        for key, value in table.items() if isinstance(table, dict) else [("", table)]:
            yield f"{section}_{key}".rstrip("_").lower().replace("-", "_"), value


def _checked(name: str, given: Any, origin: str) -> Value:
    kind = type(_DEFAULTS[name])
    value = _from_text(kind, given.strip()) if isinstance(given, str) else given
    if kind is tuple:
        wanted = "a list of strings"
        good = isinstance(value, list) and all(isinstance(item, str) for item in value)
    elif kind is bool:
        wanted, good = "true or false", isinstance(value, bool)
    elif name in _CHOICES:
        value = str(value).lower()
        wanted, good = f"one of {', '.join(_CHOICES[name])}", value in _CHOICES[name]
    elif kind is str:
        wanted, good = "a string", isinstance(value, str)
    elif name in _SHARES:
        wanted, good = "above 0 and at most 1", type(value) in (int, float) and 0 < value <= 1
    else:
        wanted = f"a {'whole ' * (kind is int)}number, 0 or more"
        good = type(value) in (int, kind) and value >= 0
    if not good:
        raise InputError(f"{origin}: {dotted(name)} must be {wanted}, not {given!r}")
    return Value(kind(value), origin)


def _from_text(kind: type, text: str) -> Any:
    """None where the text is no value of that kind."""
    if kind is bool:
        return _BOOLEANS.get(text.lower())
    if kind is tuple:
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return kind(text)
    except ValueError:
        return None
