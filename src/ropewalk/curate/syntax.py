"""Where the definitions of a source file begin, by tree-sitter."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Fits: TypeAlias = Callable[[int, int], bool]  # Whether rows `start:end` may be one section.
Cuts: TypeAlias = Iterator[tuple[int, int | None]]  # A section's first row, and its heading's.

# The wheel (`tree_sitter_` and this), its function, and the files that it reads.
_GRAMMARS = (
    ("bash", "language", ".sh .bash"),
    ("c", "language", ".c"),
    ("c_sharp", "language", ".cs"),
    ("cpp", "language", ".cc .cpp .cxx .h .hh .hpp .cu"),
    ("go", "language", ".go"),
    ("java", "language", ".java"),
    ("javascript", "language", ".js .jsx .mjs .cjs"),
    ("php", "language_php", ".php"),
    ("python", "language", ".py .pyi"),
    ("ruby", "language", ".rb .rake"),
    ("rust", "language", ".rs"),
    ("typescript", "language_typescript", ".ts .mts .cts"),
    ("typescript", "language_tsx", ".tsx"),
)
# Patterns for the types of nodes, in all those grammars.
_FUNCTION = r"(?:function|method|constructor)_(?:decl|defin|item)|(?:singleton_)?method$"
_CONTAINER = r"(?:class|impl|trait|mod|namespace|record)_(?:decl|defin|item|spec)|(?:class|module)$"
_TYPE = r"(?:struct|enum|interface|type|type_alias)_(?:decl|defin|item|spec)"
_WRAPPER = r"decorated_definition|export_statement|template_declaration"
_BODY = r"(?:block|class_body|body_statement|(?:field_)?declaration_list)$"
_NAMELESS = r"(?:if|try|for|while|with|import|use|preproc_if|preproc_else)"
_PREAMBLE = r".*(?:comment|attribute|decorator)"
_SHORT = 3  # Lines. Statements that are no longer stay together.


@cache
def grammar_of(extension: str) -> "Language | None":
    """The grammar for files with this extension, if there is one."""
    for wheel, function, extensions in _GRAMMARS:
        if extension in extensions.split():
            from tree_sitter import Language

            return Language(getattr(import_module(f"tree_sitter_{wheel}"), function)())
    return None


def definitions(lines: Sequence[str], grammar: "Language", fits: Fits) -> Cuts:
    """Cut around each definition and long statement, inside classes, and inside what is too large.

    A definition keeps the comments and attributes above it, as long as they fit with it.
    """
    from tree_sitter import Parser

    root = Parser(grammar).parse("\n".join(lines).encode("utf-8", "replace")).root_node
    parents = [(root, True)]
    while parents:
        parent, has_members = parents.pop()
        preamble, after_block = None, False
        reached = -1 if parent == root or not parent.prev_sibling else parent.start_point[0]
        if parent.prev_sibling and _is(
            parent.type, _BODY
        ):  # Python's starts with its first member.
            reached = parent.prev_sibling.end_point[0]
        for node in parent.named_children:
            first, last = node.start_point[0], node.end_point[0] - (node.end_point[1] == 0)
            own_line, reached = first > reached, last
            if _is(node.type, _PREAMBLE):
                preamble = first if preamble is None and own_line else preamble
                continue
            inner = _unwrapped(node)
            is_container = _is(inner.type, _CONTAINER)
            is_body = has_members and _is(node.type, _BODY)
            is_long = last - first >= _SHORT
            is_named = is_container or _is(inner.type, f"{_FUNCTION}|{_TYPE}")
            if own_line and not is_body and (is_named or is_long or after_block):
                is_titled = has_members and is_long and not _is(node.type, _NAMELESS)
                heading = _name_row(inner) if is_named or is_titled else None
                if preamble is not None and (is_container or fits(preamble, last + 1)):
                    yield preamble, heading
                else:
                    yield first if preamble is None else preamble, None
                    yield first, heading
            if is_container or is_body:
                parents.append((inner, True))
            elif last > first and not fits(first, last + 1):
                parents.append((node, False))
            preamble, after_block = None, is_named or is_long


@cache
def _is(node_type: str, pattern: str) -> bool:
    return bool(re.match(pattern, node_type))


def _unwrapped(node: "Node") -> "Node":
    return node.named_children[-1] if _is(node.type, _WRAPPER) and node.named_children else node


def _name_row(node: "Node") -> int:
    """Past any annotations, and a return type on a line of its own."""
    named = node.child_by_field_name("name") or node.child_by_field_name("declarator") or node
    return named.start_point[0]
