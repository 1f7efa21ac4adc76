"""Which projects the config keeps out of the archive."""

import os

from ropewalk.store import Project, Store
from ropewalk.store.projects import normal_path


def exclusions(store: Store) -> str:
    """The setting as one text, which a bookmark keeps to notice a change."""
    return "\n".join(store.settings.archive_exclude)


def is_excluded(store: Store, folder: str, project: Project | None = None) -> bool:
    """Whether `archive.exclude` names this folder, a folder above it, or its project."""
    if not store.settings.archive_exclude:
        return False
    from fnmatch import fnmatch

    project = project or store.projects.identify(folder).project
    places = {normal_path(folder) + "/"}
    if os.path.isabs(folder):
        places.add(normal_path(os.path.realpath(folder)) + "/")
    for entry in store.settings.archive_exclude:
        path = os.path.expanduser(entry)
        if "/" not in normal_path(path):  # A name, of the project or of any folder on the way.
            names = {project.name, *(name for place in places for name in place.split("/"))}
            if entry == project.id or any(fnmatch(n.lower(), entry.lower()) for n in names if n):
                return True
            continue
        for root in {normal_path(path), normal_path(os.path.realpath(path))}:
            if any(place.startswith(f"{root}/") or fnmatch(place, f"{root}/*") for place in places):
                return True
        if os.path.isdir(path) and store.projects.identify(path).project.id == project.id:
            return True  # A worktree or another clone of it.
    return False
