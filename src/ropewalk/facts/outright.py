"""Short sentences that say outright what they are, such as "we chose" or "the cause was".

People write them, but agents' real sessions hold too few for the model to learn.
"""

import re

from ropewalk.facts import prose

_FAULT = r"(?:cause|bug|problem|issue|error|culprit|fix|solution|workaround)"
_WE = r"(?:we|i|the team)(?: have|'ve| has)?(?: \w+ly)?"
_WHOLE = (
    r"(?:architecture|system|app|application|project|backend|frontend|code(?:base)?|stack|repo)"
)
_PART = r"(?:service|module|gateway|server|worker|client|api|layer|frontend|backend|controller)s?"
_FORMS = {
    "error_solution": (
        rf"\b{_FAULT} (?:was|is|turned out) \w+ \w|\bcaused by\b|\bturn(?:s|ed) out\b"
        r"|^(?:root cause|cause|fix|solution|workaround): "
        r"|\b(?:fixed|solved|resolved)\b.{0,80}? by \w+ing\b|\b(?:fixe[sd]|solved|resolved) it\b"
        r"|\b(?:fail\w*|crash\w*|broke|timed out|times out|hangs)\b.{0,60}? (?:because|due to) "
        rf"|\b(?:see|found) the (?:root )?{_FAULT}\b.{{30}}|\bi was wrong\b.{{20}}"
        r"|\b(?:real|actual|true) (?:root )?(?:cause|bug|problem|issue|culprit) (?:is|was)\b"
    ),
    "decision": (
        r"\b(?:decided|agreed|opted) (?:to|not to|on|for|that|against)\b"
        r"|\bdecision(?::| is to| was to)"
        rf"|\b{_WE} (?:chose|chosen|picked|selected|settled on|switched"
        r"|went (?:with|for)|adopted)\b"
        r"|\bwe(?: have|'ve)? (?:(?:moved|migrated) (?:\w+ ){0,3}?(?:from|to)|dropped|replaced) "
        r"|\bwe(?:'re| are|'ll| will) (?:(?:switch|mov|migrat)\w{0,3} (?:\w+ ){0,3}?(?:from|to)"
        r"|dropping|replacing|adopting|going to (?:use|go with)) (?!the next)"
        r"|\b(?:we'll|we will|let's) (?!need|have|see|check|look|try)\w+ .{1,120}? because\b"
        r"|\b(?:let's|we'll|we will|we should|we're|we are|i'm|i am) (?:go|going|stick\w*) with\b"
        r"|^(?:the|our) plan is to .{1,120}? (?:because|until|instead|rather than)\b"
        r"|^using .{1,60}? (?:instead of|rather than) .{1,60}? because "
        r"|^(?:going with|switched (?:to|from)) |\bwe(?:'re| are) using\b"
        r"|\b(?:let's|we'll|we will|we should) (?:use|switch to|stick to)\b"
        r"|\bi(?:'ll use| will use|'ll go with| will go with|'m using)\b"
        r".{1,120}? (?:because|since|instead|rather than)\b"
    ),
    "pattern": (
        r"\bconvention(?: \w+)?(?: is|:) |\bby convention\b|\bfollows? the [\w -]{1,30} pattern\b"
        r"|\bthe pattern is\b|(?:^|\. )we (?:now |always |never )?(?:deploy|release|use|keep) "
    ),
    "relationship": (
        r"^(?!no )[\w ]{2,40} (?:depends on|depend on|relies on|talks to|communicates with"
        r"|is called by)\b"
        r"|^(?:the )?(?:\w+ )?\w+ (?:calls|imports|extends|inherits from) (?:the |code\b|\w+\W*$)"
        r"|^(?:the )?\w+ (?:calls|imports|extends) \w"
        rf"|^the (?:\w+ ){{0,2}}{_PART} (?:calls|(?:publishes|sends|reads|writes|subscribes)"
        r" (?:\w+ ){0,2}?(?:to|from)) "
    ),
    "architecture": (
        r"\b(?:is|are) (?:stored in|responsible for|handled by|built on|split into|read-only)\b"
        r"|\b(?:lives in|listens on|consists of|entry point is|source of truth)\b"
        r"|\b(?:uses|follows|has) an? [\w -]{1,30} architecture\b"
        r"|\barchitecture(?::| uses| is an?) "
        rf"|^(?:the|our|this) {_WHOLE} (?:has \w+ (?:layers|tiers|parts|services|components)"
        r"|is (?:made up of|composed of|written in|built with|(?:organi[sz]|structur|divid)ed)"
        r"|is an? (?:mono\w+|single-page|microservice\w*)|runs on|uses \w+ (?:with|and|for))\b"
        r"|^(?:all|every) [\w ]{1,30} (?:go|goes|pass|passes|flows?) through\b"
        r"|^our [\w ]{1,30} (?:runs on|is on|is at|uses) |^(?:important|note that)\b.{20}"
    ),
}
# Quick to look for in much text, and seldom said of a passing step.
CHOICE_MARKS = (
    *("ecided ", "ecision:", " chose ", "settled on", "opted ", "go with", "oing with"),
    *("went with", "re switching"),
)
# A request to look for something, or a report that it is not known yet.
_OPEN = (
    r"^(?:please )?(?:find|explain|describe|show|tell|check|make|fix|add|what|why|how|if)\b"
    r"|\b(?:unknown|unclear|haven't|not yet|up to you|to be (?:found|determined))\b|:$"
)


def choice_in(text: str) -> str:
    """The first sentence of a longer text that declares a decision, or ""."""
    said = (one for one in prose.sentences(text) if any(mark in one for mark in CHOICE_MARKS))
    return next((one for one in said if outright_kind(one) == "decision"), "")


def outright_kind(text: str) -> str:
    """The kind of fact that a short passage declares itself to be, or ""."""
    plain = prose.without_code(text).lower().replace("*", "").replace("’", "'")
    kind = next((kind for kind, form in _FORMS.items() if re.search(form, plain)), "")
    return "" if kind and re.search(_OPEN, plain) else kind
