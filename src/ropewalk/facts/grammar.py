"""A sentence reduced to its outline, and tables of the forms that an outline can take.

"OK, we've renamed `master` to Main." has the outline "we have renamed NAME to NAME ".
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from ropewalk.facts.prose import word_set

# Where a clause begins. In a pattern for an outline, each word ends with its space.
START = r"(?:^|[,:] |\b(?:and|but|so|then) )"

_TOKEN = r"""`[^`]+`|"[^"]+"|[/.~@]{0,2}\w(?:[\w./@'+#:-]*[\w/+#])?|[,;:(—]|[.!] | -+ """
_SPELT_OUT = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "dont": "do not",
    "lets": "let's",
    "let's": "let's",
    "it's": "it is",
    "that's": "that is",
    "there's": "there is",
    "anymore": "any more",
}
_ENDINGS = {"n't": "not", "'ve": "have", "'ll": "will", "'re": "are", "'m": "am", "'d": "would"}
_FILLERS = word_set(
    "please also really actually finally simply basically currently recently btw fyi oh ah"
)
_OPENERS = word_set("ok okay yes yeah well alright great good thanks and but so then just , :")
_STRESSED = word_set("i not never always must do no only all important note ok fyi btw")


def tokens(sentence: str) -> list[str]:
    """Words and punctuation as typed, with contractions spelt out and fillers left out.

    A code span, a quotation, a path and a version are one token each.
    """
    found: list[str] = []
    for token in re.findall(_TOKEN, sentence.replace("’", "'").replace("**", "")):
        word = token.lower()
        if word in _FILLERS or (not found and word in _OPENERS):
            continue
        if word in _SPELT_OUT:
            found += _SPELT_OUT[word].split()
        elif "'" in word and (ending := next(filter(word.endswith, _ENDINGS), "")):
            found += word.removesuffix(ending), _ENDINGS[ending]
        elif word.endswith("'s"):
            found.append(token[:-2])
        elif token[0] in ";(— " or token[-1] == " ":
            found.append(",")
        else:
            opens = not found or found[-1] in ",:"
            found.append(word if word in _STRESSED or (opens and token.istitle()) else token)
    return found


@lru_cache(maxsize=16)  # Several tables are tried on one sentence.
def outline(sentence: str) -> str:
    """Its tokens, with each name, number or path as NAME, and an error's name as "error"."""
    return "".join(
        f"{token} " if token.isalpha() and token.islower() else _placeholder(token)
        for token in tokens(sentence)
    )


def _placeholder(token: str) -> str:
    if token in (",", ":", "let's") or (token.islower() and token.replace("-", "").isalpha()):
        return f"{token} "
    is_error = re.fullmatch(r"`?(?:\w+(?:Error|Exception)|E[A-Z]{2,}(?:ED|ENT|USE|CES))`?", token)
    return "error " if is_error else "NAME "


class Forms:
    """Named forms. Each is key words, with patterns for what stands before and after one.

    Only the patterns of the key words in a sentence are ever compiled or tried.
    """

    def __init__(self, **named: list[tuple[str, str, str]]) -> None:
        self._by_key: dict[str, list[tuple[int, str, str, str]]] = {}
        forms = ((name, *form) for name, listed in named.items() for form in listed)
        for place, (name, before, keys, after) in enumerate(forms):
            for key in keys.split():
                self._by_key.setdefault(key, []).append((place, name, before, after))

    def first(self, outline: str) -> str:
        """The name of the first form, in the table's order, that an outline has; or ""."""
        return min(self._matches(outline), default=(0, ""))[1]

    def _matches(self, outline: str) -> Iterator[tuple[int, str]]:
        start = 0
        for word in outline.split():
            end = start + len(word) + 1
            for place, name, before, after in self._by_key.get(word, ()):
                if re.match(after, outline[end:]) and re.search(f"(?:{before})$", outline[:start]):
                    yield place, name
            start = end
