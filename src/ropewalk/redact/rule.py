"""What a rule is: literals that are cheap to look for, and a closer look where one is seen."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeAlias

Secret: TypeAlias = tuple[int, int, str]  # start, end, kind
# Given a text and where one of the rule's literals starts and ends in it. A look that finds
# nothing must read a bounded stretch, which keeps the whole scan linear.
Look: TypeAlias = Callable[[str, int, int], Iterable[Secret]]

# A quote, at any depth of JSON escaping.
QUOTE = r"""\\{0,7}+["'`]"""


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compile on first use: most texts need no pattern at all."""
    return re.compile(source, re.ASCII)
