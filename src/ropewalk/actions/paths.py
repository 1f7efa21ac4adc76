"""Paths as another machine wrote them."""

import posixpath


def resolved(path: str, cwd: str = "") -> str:
    """The path from `cwd`, without `..`. A Windows path gets `/` and a capital drive letter."""
    if not path:
        return ""
    if _is_windows(path) or _is_windows(cwd):
        path, cwd = path.replace("\\", "/"), cwd.replace("\\", "/")
    if cwd and path[0] not in "/~" and not _is_windows(path):
        path = f"{cwd.rstrip('/')}/{path}"
    if _is_windows(path):
        return path[:2].upper() + posixpath.normpath(path[2:])
    return posixpath.normpath(path)


def _is_windows(path: str) -> bool:
    return (path[1:3] in (":\\", ":/") and path[0].isalpha()) or path.startswith("\\\\")
