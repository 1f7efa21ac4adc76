"""Ranks the person's earlier prompts, for when some of them have to go."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from math import log

from ropewalk import words
from ropewalk.compression.history import Place
from ropewalk.compression.names import Lexicon

_READ_CHARS = 600  # At each end. A long prompt that stays keeps little else.
_NAME_WEIGHT = 3  # An identifier or a literal cannot be guessed, as a word can.
_OVERHEAD_TOKENS = 8  # Without it, a bare "sure" would be the densest prompt of all.


def most_telling(
    prompts: Mapping[Place, str], sizes: Mapping[Place, int], asked: str
) -> list[Place]:
    """Best first: those that share rare words with `asked`, or say much that no other does.

    `prompts` are oldest first. Of two that say as much, the newer is worth up to twice the other.
    """
    lexicon = Lexicon()

    def terms(text: str) -> dict[str | bytes, int]:
        if len(text) > 2 * _READ_CHARS:
            text = f"{text[:_READ_CHARS]}\n{text[-_READ_CHARS:]}"
        names = dict.fromkeys(sorted(lexicon.in_text(text)), _NAME_WEIGHT)
        return dict(chain(dict.fromkeys(words.split(text), 1).items(), names.items()))

    held, wanted = {place: terms(text) for place, text in prompts.items()}, terms(asked)
    counts, total = Counter(chain.from_iterable(held.values())), len(held) + 1
    rarity = {term: (log(total / count) / log(total)) ** 2 for term, count in counts.items()}
    worth = {}
    for nth, (place, weights) in enumerate(held.items()):
        told = {term: weight * rarity[term] for term, weight in weights.items()}
        density = sum(told.values()) / (sizes[place] + _OVERHEAD_TOKENS)
        relevance = sum(value for term, value in told.items() if term in wanted)
        worth[place] = density * (1 + nth / total) + relevance
    return sorted(worth, key=lambda place: (worth[place], place), reverse=True)
