"""Replies in pages, so that no answer floods the agent's window."""

from collections.abc import Sequence

from ropewalk.errors import InputError

_PAGE_CHARACTERS = 6000


def of_rows(rows: Sequence[str], page: int, size: int) -> str:
    """One page of a list, of which `page * size + 1` rows are enough to tell that more follow."""
    return _page(rows, page, size, "")


def of_text(text: str, page: int) -> str:
    """One page of a text. A page ends with a line, if one ends in its second half."""
    pages, at = [], 0
    while len(text) - at > _PAGE_CHARACTERS:
        end = text.rfind("\n", at + _PAGE_CHARACTERS // 2, at + _PAGE_CHARACTERS)
        pages.append(text[at : end if end > 0 else at + _PAGE_CHARACTERS])
        at += len(pages[-1]) + (end > 0)
    pages.append(text[at:])
    return _page(pages, page, 1, f" of {len(pages)}")


def _page(rows: Sequence[str], page: int, size: int, total: str) -> str:
    shown = list(rows[(page - 1) * size : page * size])
    if rows and not shown:
        raise InputError(f"the last page is {(len(rows) - 1) // size + 1}")
    if len(rows) > page * size:
        shown.append(f"(more: page {page + 1}{total})")
    return "\n".join(shown)
