"""Where requests go, and the way there."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from ropewalk.errors import InputError
from ropewalk.llm.endpoint import is_loopback

MAX_HEADER_BYTES = 1 << 16
# A client that trusts a company's own authority must still get through.
_EXTRA_AUTHORITIES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")


class Upstream(NamedTuple):
    """A model server's base URL."""

    url: str
    subscription_url: str = ""  # Takes its place for requests that a subscription pays for.
    windows: Mapping[str, int] = {}  # By model, as the client was configured.

    def base(self) -> URL:
        """The URL, checked. The error does not quote it, since it can hold a key."""
        with suppress(ValueError):
            url = URL(self.url.strip())
            if url.scheme in ("http", "https") and url.host and url.port:
                return url
        raise InputError("the upstream must be an http or https URL, like http://localhost:11434")

    def resolve(self, asked: URL, subscription: bool = False) -> URL:
        """The target of a request, whether or not the client repeats the base's path or `/v1`."""
        base, path = self.base(), asked.raw_path
        folder = base.raw_path.rstrip("/")
        if f"{path}/".startswith(f"{folder}/"):
            path = path.removeprefix(folder)
        elif folder.endswith("/v1") and path.startswith("/v1/"):
            path = path.removeprefix("/v1")
        if subscription and self.subscription_url:
            base = URL(self.subscription_url)
        query = "&".join(
            dict.fromkeys(filter(None, (base.raw_query_string, asked.raw_query_string)))
        )
        path = base.raw_path.rstrip("/") + path
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=path,
            query_string=query,
            encoded=True,
        )


def open_session() -> aiohttp.ClientSession:
    """A client that adds no header, keeps no cookie and waits as long as a model may take."""
    trusted = ssl.create_default_context()
    for path in filter(None, map(os.environ.get, _EXTRA_AUTHORITIES)):
        with suppress(OSError):  # The clients carry on without it too.
            trusted.load_verify_locations(path)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=trusted),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=30),
        skip_auto_headers=("accept", "content-type", "user-agent"),
        max_field_size=MAX_HEADER_BYTES,
    )


@lru_cache(maxsize=64)
def outbound_proxy(scheme: str, host: str) -> str | None:
    """The user's own HTTP proxy for a host. aiohttp's `trust_env` would add .netrc's logins."""
    if is_loopback(host) or proxy_bypass(host):
        return None
    proxies = getproxies()
    return proxies.get(scheme) or proxies.get("all")
