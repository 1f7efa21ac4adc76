"""Lets a package import each of its names on first use, so that a hook pays only for its own."""

import sys
from collections.abc import Callable
from importlib import import_module


def names(package: str, **modules: str) -> Callable[[str], object]:
    """A `__getattr__` for a package. Each keyword is one of its modules, with that one's names."""
    homes = {name: module for module, listed in modules.items() for name in listed.split()}
    namespace = vars(sys.modules[package])
    namespace["__all__"] = sorted(homes)

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f"{package}.{homes[name]}"), name)
        return namespace[name]

    return find
