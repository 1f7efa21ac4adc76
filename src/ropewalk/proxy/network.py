"""Which HTTP proxy a request goes through. Each client reads the variables in its own way."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from ropewalk.errors import InputError

LOOPBACK = URL("http://127.0.0.1")
FindProxy = Callable[[URL], URL | None]


class ProxyRules(NamedTuple):
    """How an HTTP library reads the proxy variables. Names are in order of precedence."""

    http: tuple[str, ...]
    https: tuple[str, ...]
    no_proxy: tuple[str, str]
    # Bun's reading: an empty variable is unset, and NO_PROXY may have spaces, ports, `*.` and a
    # `*` that covers addresses too. Otherwise it is reqwest's, which has none of those.
    lenient: bool = True

    def find_proxy(self, environment: Mapping[str, str], url: URL) -> URL | None:
        """Return the proxy that the client would use for a URL, or None."""
        names = self.https if url.scheme == "https" else self.http
        value = self._read(environment, names) or self._read(environment, self._all_proxy())
        if not value or self.is_exempt(self._read(environment, self.no_proxy), url):
            return None
        return parse_proxy(value)

    def is_exempt(self, no_proxy: str, url: URL) -> bool:
        """Return True if a NO_PROXY list covers a URL."""
        entries = re.split(r"[,\s]+" if self.lenient else r"\s*,\s*", no_proxy.strip().lower())
        return any(self._covers(entry, url) for entry in entries if entry)

    def exempt_loopback(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return NO_PROXY in both spellings, each with ropewalk's address added."""
        in_force = self._read(environment, self.no_proxy)
        lists = {name: environment.get(name) or in_force for name in self.no_proxy}
        lists[self.no_proxy[0]] = in_force
        for name, value in lists.items():
            # For curl and others that the agent runs, `*` is a wildcard only when it is alone.
            if value != "*" or (name == self.no_proxy[0] and not self.lenient):
                lists[name] = f"{value},{LOOPBACK.host}".lstrip(",")
        return lists

    def _all_proxy(self) -> tuple[str, str]:
        return ("all_proxy", "ALL_PROXY") if self.lenient else ("ALL_PROXY", "all_proxy")

    def _read(self, environment: Mapping[str, str], names: tuple[str, ...]) -> str:
        values = (environment[name].strip() for name in names if name in environment)
        return next(filter(None, values) if self.lenient else values, "")

    def _covers(self, entry: str, url: URL) -> bool:
        host = url.raw_host or ""
        if self.lenient:
            if entry == "*":
                return True
            entry = entry.removesuffix(f":{url.port}").strip("[]").rstrip(".").removeprefix("*.")
        try:
            address = ip_address(host)
        except ValueError:
            return entry == "*" or f".{host}".endswith(f".{entry.removeprefix('.')}")
        with suppress(ValueError):
            return address in ip_network(entry, strict=False)
        return False


@lru_cache(maxsize=64)
def find_system_proxy(origin: URL) -> URL | None:
    """Return the proxy that a Python program would use. aiohttp's own look-up adds .netrc."""
    proxies = getproxies()
    value = proxies.get(origin.scheme) or proxies.get("all")
    if not value or proxy_bypass(origin.host or ""):
        return None
    return None if STANDARD.is_exempt(proxies.get("no", ""), origin) else parse_proxy(value)


def parse_proxy(value: str) -> URL:
    """Raise InputError unless it is an HTTP proxy. The error quotes no password."""
    try:
        proxy = URL(value if "://" in value else f"http://{value}")
        if not proxy.host:
            raise ValueError
    except ValueError:
        raise InputError("the proxy variable is not a valid URL") from None
    if proxy.scheme not in ("http", "https"):
        raise InputError(f"ropewalk can use only an HTTP proxy, not a {proxy.scheme} one")
    if proxy.user is None:
        return proxy
    # aiohttp sends a login as Latin-1, and the clients send UTF-8.
    user, password = (
        (part or "").encode().decode("latin-1") for part in (proxy.user, proxy.password)
    )
    return proxy.with_user(user).with_password(password)


STANDARD = ProxyRules(
    ("http_proxy", "HTTP_PROXY"), ("https_proxy", "HTTPS_PROXY"), ("no_proxy", "NO_PROXY")
)
