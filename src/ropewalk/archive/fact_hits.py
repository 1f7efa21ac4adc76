"""Facts among search hits."""

import math

from ropewalk import facts
from ropewalk.search import Hit, snippets
from ropewalk.store import Store

_REPLACED = "(superseded) "


def with_facts(
    store: Store, query: str, project: str | None, hits: list[Hit], limit: int
) -> list[Hit]:
    """Mark the hits that state a superseded fact, and lead with facts that the user added."""
    said = [hit.session for hit in hits if hit.kind in ("prompt", "reply", "command")]
    found = facts.matching(store, query, project, limit, among=said)
    outdated = {s.ref for fact in found if fact.status == "superseded" for s in fact.sources}
    added = [_hit(store, query, fact) for fact in found if not fact.session]
    marked = [_marked(hit) if hit.ref in outdated else hit for hit in hits]
    return (added + marked)[:limit]


def only_facts(store: Store, query: str, project: str | None, limit: int) -> list[Hit]:
    """A hit for each matching fact, however long it takes to extract them."""
    found = facts.matching(store, query, project, limit, seconds=math.inf)
    return [_hit(store, query, fact) for fact in found]


def _hit(store: Store, query: str, fact: facts.Fact) -> Hit:
    snippet, highlights = snippets.snippet(fact.text, snippets.needles(query, [(query.lower(),)]))
    hit = Hit(
        session=fact.session,
        title=f"{fact.kind} {fact.id}",
        project=store.projects.name(fact.project),
        client="",
        time=fact.time,
        kind="fact",
        snippet=snippet,
        ref=fact.ref,
        score=round(fact.confidence, 3),
        files=list(fact.files),
        highlights=highlights,
    )
    return _marked(hit) if fact.status == "superseded" else hit


def _marked(hit: Hit) -> Hit:
    shifted = [(start + len(_REPLACED), end + len(_REPLACED)) for start, end in hit.highlights]
    return hit._replace(snippet=_REPLACED + hit.snippet, highlights=shifted)
