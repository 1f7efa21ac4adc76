"""How a sentence that tells the agent what to do is worded, and whether it is meant to last."""

import re

from ropewalk.facts.grammar import START, Forms, outline

_OPENING = (
    rf"(?:{START}|^from now on |^going forward )"
    r"(?:just |now |you (?:should |must )?|(?:can|could|would) you |whatever you do )?"
)
_NO_IDIOM = r"(?!(?:worry|know|think|understand|see|care|have|get|bother|mind|need|remember) )"
_NO_GUESS = (
    r"(?!be (?:an?|down|wrong|broken|missing|stale|some\w*|\w+ing) |have (?:been|\w+e[dn]) )"
)
_HOW = (
    "write put store keep name format indent run use prefix sort wrap log return validate pin "
    "document test update give limit retry handle group declare define sign squash commit"
)
_NO_BAN = (  # After "no", these answer or report.
    r"(?:need|problem|idea|clue|luck|dice|joy|way|rush|worrie|matter|change|difference|effect|error"
    r"|issue|output|result|response|matche?|failure|warning|question|objection|preference"
    r"|progres|succes|not|never|this|longer|more|later|leave|skip|revert|undo|cancel|\w+ed)s? "
)
_EACH = r"(?:every|each|all|any) "
_FORMS = Forms(
    # These address the agent, wherever they stand.
    order=[
        (rf"{_OPENING}|\b(?:we|sure to|sure you|you to) ", "always never",
         r"(?!(?:mind|seen|heard|the|an?|been|had|got|happy|good|\w+[^e]ed|\w+[^sua]s) )."),
        (rf"(?:{_OPENING}|\bwe )do ", "not", rf"{_NO_IDIOM}."),
        (_OPENING, "avoid prefer refrain", "."),
        (_OPENING, "remember", "(?!what|when|how)."),
        (_OPENING, "stop", r"(?:(?!the |and |it )\w+ )?\w+ing "),
        (_OPENING, "stick", "(?:to|with) "),
        (_OPENING, "only", "(?:use|deploy|release|edit|change|touch|modify|push|merge|commit) "),
        (_OPENING, "ask check", "(?:with )?(?:me )?(?:before|first) "),
        (_OPENING, "hands", "off "),
        (rf"{START}under ", "no", "."),
        (rf"{START}(?:new |our |one |house )?", "rule policy", "(?::|is) "),
        (rf"{START}(?:i|we) ", "prefer", "."),
        (rf"{START}we ", "only", r"(?!\w+ed |need |have )."),
        (rf"{START}i (?:do not |always |never )", "want like", "."),
        (rf"{START}i (?:would )?", "want like rather", rf"(?:{_EACH}|you (?!to )|you to always)"),
        (rf"{START}(?:you|we) (?:can|may) ", "not", rf"{_NO_IDIOM}(?!find|reproduce)."),
        (r"\b(?:you|we) ", "must should",
         r"(?!see|get|be|have|probably|use|go|switch|look|try|check|fix|add|do|talk|think)."),
    ],
    # How to treat a whole class of things: "put new components in src/ui".
    manner=[
        (_OPENING, _HOW, rf"(?:{_EACH}(?:\S+ ){{1,3}}|(?!the |an? |my |some )(?:\S+ ){{0,2}}\w+s )"
         r"(?:in|as|with|under|NAME $|to NAME|NAME times|\w+ly) "
         r"|.*\b(?:every|each) (?:\w+ ){1,3}$"),
    ],
    # These also stand in pasted pages, and count only where the person typed them.
    duty=[
        (r"(?<!\bi )", "must", rf"{_NO_GUESS}."),
        (r"", "should", "(?:always|never|only) (?!happen)"),
        (r"^(?:nobody |no one |nothing |new (?:\S+ ){1,2})", "should may", "."),
        (rf"^(?:{_EACH}(?:\S+ ){{1,4}}|(?!the |this )(?:\S+ ){{0,2}}\w+[^si]s )", "should",
         r"(?!pass|work|be (?:fine|ok|green)|.*\bnow $)."),
        (r"^the (?:\S+ ){1,3}", "should", r"be (?:at \w+ |under |below )?NAME "),
        (rf"{START}(?:my|our) ", "preference convention", "is "),
        (rf"^(?:{_EACH}|new )(?:\S+ ){{1,4}}", "need needs get gets require requires", "."),
        (r"(?<!\bi )(?<!\bit )", "has have need needs",
         "to (?:be (?!quick|careful|sure)\\S+|stay|remain|work|support|run on|keep|follow) "),
        (r"\b(?:is|are) (?:not )?", "allowed forbidden banned mandatory", ""),
        (r"\bare ", "required", ""),
        (r"\boff ", "limits", ""),
        (r"\bit is ", "important essential critical", "(?:that|to) "),
        (r"\bfrom ", "now", "on "),
        (r"\bgoing ", "forward", ""),
        (r"\bat all ", "times", ""),
        (START, "whenever", r"(?:you|we) "),
        (START, "when", r"you (?:add|change|edit|touch|write|create|modify) (?:an?|any|new|\w+s) "),
        (rf"{START}(?:every|each|any) ", "time", r"(?:you|we) "),
        (rf"^(?:(?:{_HOW.replace(' ', '|')}|make sure) .*)?", "before after",
         r"(?:you |we |each |every |any |an? )?(?:commit|push|merg|open|finish|chang|edit)"),
        (r"^", "no", r"(?:more|new) (?!error|issue|change|output|fail)"),
        (r"^", "no", r"(?!(?:need|problem|idea|thanks|i|it|that|not|luck|change|errors?|output) )"
         r"(?:[\w-]+ ){1,2}(?:in|on|for|without|allowed) "),
        (r"^", "no", rf"(?!(?:\S+ )?{_NO_BAN})(?:(?!the |use )[\w-]+ (?=\w+s |NAME ))?[\w-]+ $"),
        (r"^(?!(?:i|it|if|that|this|the|not|for) )(?:\S+ ){1,2}", "only", "$"),
        (rf"{START}(?:in (?:this|our) \w+ )?we (?:now |all )?",
         "use deploy release host keep run store put name indent write follow squash require",
         r"(?!(?:into|out|up|getting|seeing) )."),
        (_OPENING, "use",
         r"(?!my |what|which|your |the \w+ tool |.*\bto (?:find|give|check|look|see|figure) )."),
        (_OPENING, "deploy release publish ship branch",
         r"(?:\w+ )?(?:only )?(?:from|off|via|through|with) "),
        (_OPENING, "keep", r"(?!going|working|trying)."),
        (_OPENING, "leave", r".*\b(?:alone|unchanged|untouched|as is|way it is) "),
        (_OPENING, "run", r"(?:the )?tests with "),
        (_OPENING, "indent", "."),
        (_OPENING, "follow target support stay", r"(?:(?:compatible )?with |on |under )?NAME "),
        (r"^(?:\S+ ){0,2}\w+s ", "go belong follow start end",
         r"(?:in|into|under|with|out on|NAME|the) "),
        (rf"{START}make ", "sure", rf"(?:that )?{_EACH}|.*\b(?:compatible|stays|remains) "),
    ],
)  # fmt: skip
_INFIXES = (
    *("ないでください", "ないこと", "必ず", "禁止", "ではなく"),
    *("하지 마", "지 말", "항상", "반드시", "절대"),
    *("不要", "必须", "始终", "永远", "务必"),
)
_FOR_GOOD = r"\b(?:always|never|from now on|going forward|at all times|under no|ever) "
_IN_GENERAL = r"\b(?:we|our|every|each|all|any|whenever|prefer|this (?:repo|project|code\w*)) "
_PASSING = (
    # It is limited in time,
    r"\b(?:for now|yet|right now|(?<!as of )today|while i|until|forget to|spend time) ",
    r"\b(?:keep going|in the meantime|meanwhile) ",
    # or to one task or answer,
    r"\b(?:this|that) (?:one|time|task|change|fix|case|step|commit|page|file|function|part) ",
    r"\b(?:for this (?!repo|project|code)\w+|in your (?:answer|reply|response)) ",
    r"\b(?:give me|else|as is|the same|the (?:change|fix|diff)|be sorry) ",
    r"\bdo not (?:commit|push|edit|change|modify|write|make|implement|fix|touch|do|code|start)"
    r"(?: any| the)?(?: files?| code| changes| edits| anything)? (?:$|, |just |only )",
    # or tells how things stand just now,
    r"\bi (?:will|am|still|mean|meant|did not|attached|sent|pasted) ",
    r"\b(?:is|are) (?:fine|ok|okay|correct) ",
    # or points at something on the screen.
    r"\b(?:that|the (?:first|second|third|other|above|old)) (?:\w+ )?$",
    r"^(?!it must )(?:(?!is |remember |, )\S+ ){0,4}(?:it|this|(?<!s )that|them|these|those) "
    r"(?!repo|project|code|is (?:important|essential|critical|wrong))",
)
_POINTING = (
    r"\b(?:do|[Oo]ption|go with) [A-D]\b(?![+#])|のこと[をで]"  # At a choice, or what was meant.
)


def form_of(sentence: str) -> str:
    """`order`, `manner` or `duty`; or "" if it is worded as none of them."""
    if not sentence.isascii() and any(part in sentence for part in _INFIXES):
        return "" if sentence.strip("。.!！ ") in _INFIXES else "order"
    return _FORMS.first(outline(sentence))


def is_for_good(sentence: str) -> bool:
    """Whether it says that it always holds."""
    return bool(re.search(_FOR_GOOD, outline(sentence)))


def is_general(sentence: str) -> bool:
    """Whether it speaks of the project or of a class of things, and not of one task."""
    return bool(re.search(_IN_GENERAL, outline(sentence)))


def is_passing(sentence: str) -> bool:
    """Whether it can only be meant for the task at hand."""
    return bool(re.search("|".join(_PASSING), outline(sentence)) or re.search(_POINTING, sentence))
