"""Takes a request or a bare list of messages, and gives back the same kind."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ropewalk import wire
from ropewalk.errors import InputError
from ropewalk.wire import Dialect, Json


class Request(NamedTuple):
    given: Any
    dialect: Dialect
    body: Json
    items: list[Any]

    def with_items(self, items: list[Any]) -> Any:
        if isinstance(self.given, list | tuple):
            return items if isinstance(self.given, list) else tuple(items)
        body = self.dialect.with_items(self.body, items)
        if hasattr(self.given, "model_dump"):
            return type(self.given).model_validate(body)
        return body


def opened(given: Any, dialect: Dialect | str | None) -> Request:
    """Without a dialect, the API is recognised from the content."""
    dialect = wire.named(dialect) if isinstance(dialect, str) else dialect
    if isinstance(given, list | tuple):
        dialect = dialect or wire.detect(list(given))
        return Request(given, dialect, {dialect.key: given}, list(given))
    body = dict(given) if isinstance(given, Mapping) else wire.plain(given)
    if not isinstance(body, dict):
        raise InputError(f"expected a request or a list of messages, not {type(given).__name__}")
    dialect = dialect or wire.detect(body)
    return Request(given, dialect, body, dialect.items(body))
