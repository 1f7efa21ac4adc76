"""Which checkouts are one project, and its id. A pure function of what is known of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from ropewalk.store.checkouts import Checkout, address

Link = tuple[object, ...]


def id_of(mark: str) -> str:
    """The project id that a mark stands for."""
    from hashlib import sha256

    return sha256(mark.encode()).hexdigest()[:16]


def natural_id(checkout: Checkout) -> str:
    """The id that every machine gives to a project that is only this checkout."""
    if not checkout.root:
        return id_of(f"remote:{checkout.origin}" if checkout.origin else checkout.key)
    if checkout.born and not checkout.origin:
        return id_of(f"root:{checkout.root}")
    return id_of(f"root:{checkout.root}/{checkout.name}")


def links(checkout: Checkout) -> set[Link]:
    """Two checkouts that share one of these are the same repository."""
    key, root, origin = checkout.key, checkout.root, checkout.origin
    found: set[Link] = {("key", key), ("key", checkout.source or key)}
    if origin:
        found.add(("origin", origin))
    if root and checkout.name:
        found.add(("name", root, checkout.name))
    if root and checkout.made:
        found.add(("copy", root, checkout.made, origin and checkout.name, checkout.source))
    if root and checkout.born and not origin:
        found.add(("root", root))
    return found


def groups(checkouts: Iterable[Checkout]) -> list[list[Checkout]]:
    """The projects, whatever the order. Each one's first checkout gives its `natural_id`."""
    found = _same_repositories(sorted(checkouts, key=_precedence))
    pairs = _forks_and_renames(found)
    # What has two such relatives is a starter kit, and they are its products.
    relatives = Counter(number for pair in {frozenset(pair) for pair in pairs} for number in pair)
    for first, second in sorted(pairs):
        if relatives[first] == relatives[second] == 1 and found[first]:
            found[first], found[second] = found[first] + found[second], []
    return list(filter(None, found))


def _precedence(checkout: Checkout) -> tuple[bool, bool, bool, bool, str, str]:
    one = checkout
    return not one.root, bool(one.source), not one.origin, not one.born, one.name, one.key


def _same_repositories(checkouts: list[Checkout]) -> list[list[Checkout]]:
    sharing: dict[Link, list[Checkout]] = defaultdict(list)
    for checkout in checkouts:
        for link in links(checkout):
            sharing[link].append(checkout)
    for link, those in list(sharing.items()):
        by_chance = all(one.born for one in those) and any(one.young for one in those)
        if link[0] in ("name", "root") and by_chance:
            del sharing[link]
    found, left = [], {checkout.key: checkout for checkout in checkouts}
    for checkout in checkouts:
        if left.pop(checkout.key, None):
            group = [checkout]
            for member in group:
                linked = (one for link in links(member) for one in sharing.pop(link, ()))
                group += [one for one in linked if left.pop(one.key, None)]
            found.append(sorted(group, key=_precedence))
    return found


def _forks_and_renames(found: list[list[Checkout]]) -> set[tuple[int, int]]:
    """Pairs of places in `found`: an origin and its fork, or a new name and the old one."""
    at = {
        place: number
        for number, group in enumerate(found)
        for one in group
        for place in (one.origin, address(one.git_folder))
        if place
    }
    pairs = set()
    for number, group in enumerate(found):
        for one in group:
            pairs |= {(number, at[old]) for old in one.aliases if old in at}
            pairs |= {
                (at[remote], number)
                for remote in one.remotes
                if remote in at and found[at[remote]][0].root in ("", one.root)
            }
    return {(first, second) for first, second in pairs if first != second}
