"""Which certificates an upstream is checked against, and which one it is shown."""

import os
import ssl
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import certifi
import truststore

from ropewalk.errors import InputError

# A Python from conda, uv or pyenv may look elsewhere than where Linux keeps the system's roots.
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_SYSTEM_FOLDER = Path("/etc/ssl/certs")


class ClientCertificate(NamedTuple):
    """The files and passphrase for mutual TLS."""

    certificate: str
    key: str
    passphrase: str


class Trust:
    """Mozilla's roots (`bundled`), the system's, and those in the `extra` files."""

    def __init__(
        self,
        extra: Iterable[str | None] = (),
        client: ClientCertificate | None = None,
        bundled: bool = True,
        system: bool = True,
    ) -> None:
        # The clients carry on without a file that is missing.
        self._extra = [path for path in extra if path and os.path.isfile(path)]
        self._client, self._bundled, self._system = client, bundled, system
        self._client_times: list[int] = []

    def load_context(self) -> ssl.SSLContext:
        """Return the context, with the newest client certificate. Raises InputError."""
        context = self._context
        if self._client:
            certificate, key, passphrase = self._client
            try:
                times = [os.stat(path).st_mtime_ns for path in (certificate, key or certificate)]
                if times != self._client_times:  # Short-lived ones are replaced in mid-session.
                    context.load_cert_chain(certificate, key or None, lambda: passphrase)
                    self._client_times = times
            except OSError as error:
                problem = f"the client certificate {certificate} cannot be used ({error.strerror})"
                raise InputError(problem) from None
        return context

    @cached_property
    def _context(self) -> ssl.SSLContext:
        # Not create_default_context(): from Python 3.13 it refuses CAs that the clients accept.
        # On Linux, truststore would parse the system's roots again for each connection.
        native = self._system and sys.platform in ("darwin", "win32")
        context = (truststore.SSLContext if native else ssl.SSLContext)(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["http/1.1"])
        for path in [*self._extra, *[certifi.where()] * self._bundled]:
            try:
                context.load_verify_locations(path)
            except OSError:
                raise InputError(f"the certificates in {path} cannot be loaded") from None
        for path in _list_system_files() if self._system else ():
            with suppress(OSError):
                context.load_verify_locations(path)
        return context


def _list_system_files() -> set[str]:
    """Claude Code and opencode read every file in these folders, with or without a hashed name."""
    chosen = filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep))
    files: list[str | Path | None] = [
        *SYSTEM_BUNDLES,
        ssl.get_default_verify_paths().cafile,  # SSL_CERT_FILE, if that is set.
        *(path for folder in chosen for path in Path(folder).glob("*")),
        *(path for path in _SYSTEM_FOLDER.glob("*") if not path.is_symlink()),  # Links are bundled.
    ]
    return {os.path.realpath(path) for path in files if path and os.path.isfile(path)}
