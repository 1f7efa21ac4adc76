"""Which checkouts are one project, and its id. A pure function of what is known of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from ropewalk.store.checkouts import Checkout, address

Link = tuple[object, ...]
Pairs = set[tuple[int, int]]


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
    if root and key.startswith("clone:"):
        made = checkout.made or key.split(":")[1]  # With no time, a move keeps only the inode.
        found.add(("copy", root, made, origin and checkout.name, checkout.source))
    if root and checkout.born and not origin:
        found.add(("root", root))
    return found


def groups(checkouts: Iterable[Checkout]) -> list[list[Checkout]]:
    """The projects, whatever the order. Each one's first checkout gives its `natural_id`."""
    found = _same_repositories(sorted(checkouts, key=_precedence))
    forks, renames = _forks_and_renames(found)
    apart = _kits(found, forks | renames)
    pairs = set(filter(apart.isdisjoint, forks | renames))
    parents = Counter(child for _, child in pairs)
    places = list(range(len(found)))
    for pair in sorted(pair for pair in pairs if parents[pair[1]] == 1):
        # An origin gives the id, and so does a new name.
        first, second = (places[number] for number in (pair if pair in forks else pair[::-1]))
        if first != second:
            found[first], found[second] = found[first] + found[second], []
            places = [first if place == second else place for place in places]
    return list(filter(None, found))


def kits(checkouts: Iterable[Checkout]) -> list[Checkout]:
    """Those that are of a starter kit."""
    found = _same_repositories(sorted(checkouts, key=_precedence))
    forks, renames = _forks_and_renames(found)
    return [one for number in _kits(found, forks | renames) for one in found[number]]


def _kits(found: list[list[Checkout]], pairs: Pairs) -> set[int]:
    """What two come from is a starter kit, and they are its products."""
    children = Counter(parent for parent, _ in pairs)
    return {n for n, count in children.items() if count > 1 or any(c.is_kit for c in found[n])}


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


def _forks_and_renames(found: list[list[Checkout]]) -> tuple[Pairs, Pairs]:
    """Places in `found`: each origin with its fork, and each old name with the new one."""
    at = {
        place: number
        for number, group in enumerate(found)
        for one in group
        for place in (one.origin, address(one.git_folder))
        if place
    }
    forks, renames = set(), set()
    for number, group in enumerate(found):
        for one in group:
            renames |= {(at[old], number) for old in one.aliases if at.get(old, number) != number}
            forks |= {
                (at[remote], number)
                for remote in one.remotes
                if at.get(remote, number) != number and found[at[remote]][0].root in ("", one.root)
            }
    return forks, renames
