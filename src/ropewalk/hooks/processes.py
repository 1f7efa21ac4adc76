"""Lists the running processes of a client, on any system."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple


class Process(NamedTuple):
    """`environment` is as it was at the start, and empty if the system will not show it."""

    pid: int
    ancestors: Sequence[int]  # Nearest first.
    argv: Sequence[str]
    environment: Mapping[str, str]
    executable: str = ""

    @property
    def ports(self) -> list[int]:
        """Read only when needed, since it takes milliseconds."""
        return listening_ports(self.pid)


def named(prefix: str, also: int = 0) -> tuple[list[Process], Process | None]:
    """Return this user's processes whose name starts so, and the nearest of them above this one.

    The process with the id `also` is among them whatever its name.
    """
    import psutil

    me = psutil.Process()
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):  # It has ended, or is another user's.
            # A link can give a program any name.
            names = (process.name(), os.path.basename(process.exe()))
            is_wanted = process.pid == also or any(name.startswith(prefix) for name in names)
            if not is_wanted or process.username() != me.username():
                continue
            about = process.as_dict(["cmdline", "environ", "exe", "status"])
            if about["status"] != psutil.STATUS_ZOMBIE:
                found[process.pid] = Process(
                    process.pid,
                    [parent.pid for parent in process.parents()],
                    about["cmdline"] or [],
                    about["environ"] or {},
                    about["exe"] or "",
                )
    host = next((found[parent.pid] for parent in me.parents() if parent.pid in found), None)
    return list(found.values()), host


def listening_ports(pid: int) -> list[int]:
    """Return the TCP ports on which a process listens; none if the system will not show them."""
    import psutil

    with suppress(psutil.Error):
        sockets = psutil.Process(pid).net_connections("tcp4")
        return [it.laddr.port for it in sockets if it.status == psutil.CONN_LISTEN]
    return []
