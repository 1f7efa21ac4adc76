"""Reports of numbers for a terminal: headings, bars, and columns that align to either side."""

from collections.abc import Iterable, Sequence

from ropewalk.cli.terminal import styled
from ropewalk.display import one_line

_BAR_CELLS = 30
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def heading(text: str) -> None:
    """Start a part of a report."""
    print(f"\n{styled(text, 'bold')}")


def bar(value: float, most: float, cells: int = _BAR_CELLS) -> str:
    """A bar that `most` would fill. Anything above 0 shows."""
    whole, part = divmod(max(round(8 * cells * value / most), 1) if value > 0 else 0, 8)
    return (_EIGHTHS[-1] * whole + _EIGHTHS[part]).rstrip()


def print_columns(sides: str, rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    """Print indented columns, each aligned as its `<` or `>` says. Empty ones are left out."""
    cells = [list(map(one_line, row)) for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        is_header = bool(header) and not number
        shown = (
            styled(f"{cell:{side}{width}}", *["dim"] * is_header)
            if cell.strip(_EIGHTHS) or not cell
            else styled(cell, "cyan")
            for cell, side, width in zip(row, sides, widths, strict=True)
            if width
        )
        print(f"  {'  '.join(shown)}".rstrip())
