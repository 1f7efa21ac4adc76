"""Short sentences that say outright what they are, such as "we chose" or "the cause was".

People write them, but agents' real sessions hold too few for the model to learn.
"""

import re

from ropewalk.facts import prose

_FAULT = r"(?:cause|bug|problem|issue|error|culprit|fix|solution|workaround)"
_FORMS = {
    "error_solution": (
        rf"\b{_FAULT} (?:was|is|turned out) \w+ \w|\bcaused by\b|\bturn(?:s|ed) out\b"
        r"|^(?:root cause|cause|fix|solution|workaround): "
        r"|\b(?:fixed|solved|resolved)\b.{0,80}? by \w+ing\b|\b(?:fixe[sd]|solved|resolved) it\b"
        r"|\b(?:fail\w*|crash\w*|broke|timed out|times out|hangs)\b.{0,60}? (?:because|due to) "
        rf"|\b(?:see|found) the (?:root )?{_FAULT}\b.{{30}}|\bi was wrong\b.{{20}}"
    ),
    "decision": (
        r"\b(?:decided|agreed|opted) (?:to|on|for|that|against)\b|\bdecision(?::| is to| was to)"
        r"|\b(?:we|i)(?: have|'ve)? (?:chose|chosen|picked|settled on|switched|went with)\b"
        r"|\b(?:let's|we'll|we will|we should|we're|we are|i'm|i am) (?:go|going|stick\w*) with\b"
        r"|^(?:going with|switched (?:to|from)) |\bwe(?:'re| are) using\b"
        r"|\b(?:let's|we'll|we will|we should) (?:use|switch to|stick to)\b"
        r"|\bi(?:'ll| will) (?:use|go with)\b.{1,120}? (?:because|since|instead|rather than)\b"
    ),
    "pattern": (
        r"\bconvention(?: \w+)?(?: is|:) |\bby convention\b|\bfollows? the [\w -]{1,30} pattern\b"
        r"|\bthe pattern is\b|(?:^|\. )we (?:now |always |never )?(?:deploy|release|use|keep) "
    ),
    "relationship": (
        r"^(?!no )[\w ]{2,40} (?:depends on|depend on|relies on|talks to|is called by)\b"
        r"|^(?:the )?\w+(?: service| module)? (?:calls|imports|extends) (?:the )?\w"
    ),
    "architecture": (
        r"\b(?:is|are) (?:stored in|responsible for|handled by|built on|split into|read-only)\b"
        r"|\b(?:lives in|listens on|consists of|entry point is|source of truth)\b"
        r"|\buses an? [\w -]{1,30} architecture\b|\barchitecture(?::| uses| is an?) "
        r"|^our [\w ]{1,30} (?:runs on|is on|is at|uses) |^(?:important|note that)\b.{20}"
    ),
}
# A request to look for something, or a report that it is not known yet.
_OPEN = (
    r"^(?:please )?(?:find|explain|describe|show|tell|check|make|fix|add|what|why|how|if)\b"
    r"|\b(?:unknown|unclear|haven't|not yet|up to you|to be (?:found|determined))\b|:$"
)


def outright_kind(text: str) -> str:
    """The kind of fact that a short passage declares itself to be, or ""."""
    plain = prose.without_code(text).lower().replace("*", "").replace("’", "'")
    kind = next((kind for kind, form in _FORMS.items() if re.search(form, plain)), "")
    return "" if kind and re.search(_OPEN, plain) else kind
