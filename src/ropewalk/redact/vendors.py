"""Keys that are known by their prefix."""

from collections.abc import Iterator
from functools import partial

from ropewalk.redact.rule import Rule, Secret, pattern

_ALNUM = "[A-Za-z0-9]"
_HEX = "[0-9a-fA-F]"
_URL64 = r"[\w-]"
_BASE64 = "[A-Za-z0-9+/=]"
_END = f"(?!{_ALNUM})"

# Kind, prefixes, and what follows. Lengths are floors, since vendors lengthen their keys.
_KEYS = (
    ("1password", "ops_eyJ", r"[\w+/=-]{100,}"),
    ("age", "AGE-SECRET-KEY-1", "[A-Z0-9]{58,}"),
    ("alibaba", "LTAI", f"{_ALNUM}{{12,20}}{_END}"),
    ("anthropic", "sk-ant-", f"{_URL64}{{10,}}"),
    ("artifactory", "AKCp cmVmdGtu", f"{_ALNUM}{{50,}}"),
    ("atlassian", "ATATT3 ATCTT3", r"[\w=-]{40,}"),
    ("aws", "AKIA ASIA ABIA ACCA", rf"[A-Z0-9]{{16}}{_END}(?:[,:\t]{_BASE64}{{40}}{_END})?"),
    ("aws", "ABSKQmVk bedrock-api-key- IQoJb3JpZ2lu FwoGZXIvYXdz", f"{_BASE64}{{60,}}"),
    ("brevo", "xkeysib-", f"{_URL64}{{64,}}"),
    ("buildkite", "bkua_", f"{_ALNUM}{{40,}}"),
    ("cerebras", "csk-", f"{_ALNUM}{{40,}}"),
    ("circleci", "CCIPAT_ CCIPRJ_", r"\w{40,}"),
    ("cloudflare", "cfk_ cfut_ cfat_", f"{_ALNUM}{{40,}}"),
    ("databricks", "dapi", rf"{_HEX}{{32}}(?:-\d)?{_END}"),
    ("digitalocean", "dop_v1_ doo_v1_ dor_v1_", f"{_HEX}{{64,}}"),
    ("docker", "dckr_pat_ dckr_oat_", f"{_URL64}{{24,}}"),
    ("doppler", "dp.pt. dp.st. dp.sa. dp.ct.", rf"(?:[\w-]{{2,35}}\.)?{_ALNUM}{{40,}}"),
    ("dynatrace", "dt0c01.", rf"{_ALNUM}{{24}}\.{_ALNUM}{{64,}}"),
    ("figma", "figd_", f"{_URL64}{{38,}}"),
    ("fly", "fm2_ fo1_", r"[\w+/=-]{40,}"),
    ("github", "ghp_ gho_ ghu_ ghs_ ghr_", rf"\w{{20,}}(?:[\w-]*+(?:\.{_URL64}{{20,}}){{2}})?"),
    ("github", "github_pat_", r"\w{22,}"),
    (
        "gitlab",
        "glpat- gldt- glrt- glptt- glcbt- gloas- glsoat- glagent- glft- glimt- GR1348941",
        rf"{_URL64}{{20,}}(?:(?:\.[0-9a-z]{{2}})?\.[0-9a-z]{{9}}\b)?",
    ),
    ("google", "AIza", f"{_URL64}{{30,}}"),
    ("google", "ya29. AQ.Ab", rf"(?:c\.)?{_URL64}{{30,}}"),
    ("google", "GOCSPX-", f"{_URL64}{{24,}}"),
    ("google", "1//0", f"{_URL64}{{40,}}"),
    ("grafana", "glsa_ glc_ eyJrIjoi", r"[\w+/=]{32,}"),
    ("groq", "gsk_", f"{_ALNUM}{{40,}}"),
    ("heroku", "HRKU-", f"{_URL64}{{36,}}"),
    ("huggingface", "hf_ api_org_", f"{_ALNUM}{{30,}}"),
    ("jwt", "eyJ", rf"{_URL64}{{8,2000}}+\.{_URL64}{{8,}}+(?:\.{_URL64}++){{0,3}}"),
    ("langsmith", "lsv2_pt_ lsv2_sk_", r"\w{32,}"),
    ("linear", "lin_api_ lin_oauth_", f"{_ALNUM}{{32,}}"),
    ("mapbox", "sk.eyJ", rf"{_URL64}{{20,}}\.{_URL64}{{20,}}"),
    ("netlify", "nfp_", f"{_ALNUM}{{36,}}"),
    ("newrelic", "NRAK-", f"{_ALNUM}{{27,}}"),
    ("notion", "ntn_", f"{_ALNUM}{{40,}}"),
    ("npm", "npm_", f"{_ALNUM}{{36,}}"),
    ("nvidia", "nvapi-", f"{_URL64}{{40,}}"),
    ("openai", "sk-proj- sk-svcacct- sk-admin-", f"{_URL64}{{20,}}"),
    ("openrouter", "sk-or-", f"{_URL64}{{32,}}"),
    ("api-key", "sk-", f"(?!ecdsa-|ssh-){_URL64}{{16,}}"),
    ("openshift", "sha256~", f"{_URL64}{{43,}}"),
    ("perplexity", "pplx-", f"{_ALNUM}{{40,}}"),
    ("pinecone", "pcsk_", r"\w{40,}"),
    ("planetscale", "pscale_tkn_ pscale_pw_ pscale_oauth_", f"{_URL64}{{32,}}"),
    ("postman", "PMAK-", f"{_URL64}{{50,}}"),
    ("pulumi", "pul-", f"{_HEX}{{40,}}"),
    ("pypi", "pypi-AgE", f"{_URL64}{{40,}}"),
    ("replicate", "r8_", f"{_ALNUM}{{35,}}"),
    ("rubygems", "rubygems_", f"{_HEX}{{48,}}"),
    ("sendgrid", "SG.", rf"{_URL64}{{16,32}}\.{_URL64}{{16,}}"),
    ("sentry", "sntrys_ sntryu_", r"[\w+/=]{40,}"),
    ("shopify", "shpat_ shpca_ shppa_ shpss_", f"{_HEX}{{32,}}"),
    ("slack", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", rf"\d{_URL64}{{10,}}"),
    ("sourcegraph", "sgp_", r"\w{40,}"),
    ("square", "sq0atp- sq0csp-", f"{_URL64}{{22,}}"),
    ("stripe", "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_", f"{_ALNUM}{{16,}}"),
    ("stripe", "whsec_", f"{_BASE64}{{24,}}"),
    ("supabase", "sbp_ sb_secret_", f"{_URL64}{{30,}}"),
    ("tailscale", "tskey-", f"{_URL64}{{24,}}"),
    ("tavily", "tvly-", f"{_URL64}{{30,}}"),
    ("vault", "hvs. hvb. hvr.", f"{_URL64}{{24,}}"),
    ("vercel", "vcp_ vci_ vca_ vcr_ vck_", f"{_ALNUM}{{24,}}"),
    ("xai", "xai-", f"{_ALNUM}{{40,}}"),
)
# The literal sits inside these, or before them: kind, literals, and a pattern whose group is the
# secret, to be found near the literal.
_NEARBY = (
    ("azure", "8Q~ 7Q~", r"([\w~.-]{3}[78]Q~[\w~.-]{31,34})"),
    ("alchemy", ".alchemy.com/", r"\.alchemy\.com/v2/([\w-]{20,})"),
    ("infura", ".infura.io/", r"\.infura\.io/(?:ws/)?v3/(\w{32,})"),
    ("discord", "/api/webhooks/", r"/api/webhooks/\d{17,20}/([\w-]{60,})"),
    ("slack", "hooks.slack.com/", r"hooks\.slack\.com/[a-z]{8,9}/(T[\w/]{30,})"),
    ("azure", "JQQJ99", r"([A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{26})"),
    ("telegram", ":AA", r"(\d{8,10}:AA[\w-]{32,})"),
    ("terraform", ".atlasv1.", r"(\w{14}\.atlasv1\.[\w=-]{60,})"),
)
_REACH = 200
_LONGEST_JWT = 4096

# These prefixes begin nothing but keys, so what follows need not look random.
_UNMISTAKABLE = ("anthropic", "aws", "github", "openai")


def _prefixed(kind: str, tail: str, text: str, start: int, end: int) -> Iterator[Secret]:
    # The first look is bounded, so that a long run of prefixes is not read once for each.
    reach = _LONGEST_JWT if kind == "jwt" else _REACH
    rest = _starts_word(text, start) and pattern(tail).match(text, end, end + reach)
    body = rest[0][:_REACH] if rest else ""
    sure = kind in _UNMISTAKABLE and not pattern(r"(?i)\byour|[_-]here|\A[a-z]+_[a-z_]+\Z").search(
        body
    )
    if rest and (sure or _is_random(body)):
        yield start, (pattern(tail).match(text, end) or rest).end(), kind


def _nearby(kind: str, source: str, text: str, start: int, end: int) -> Iterator[Secret]:
    found = pattern(source).search(text, max(0, start - 52), end + _REACH)
    if found and found.start() <= start and _is_random(found[1]):
        yield found.start(1), found.end(1), kind


def _starts_word(text: str, start: int) -> bool:
    before = text[max(0, start - 80) : start]
    last = before[-1:]
    if last.isalnum() and last.isascii():
        # An escape or a colour code ends in a letter or digit, yet parts words.
        return bool(pattern(r"(?:\\[nrt]|\\u\w{4}|%\w\w|\[[\d;]*m)\Z").search(before[-16:]))
    return not (last and last in "+/_-" and _is_base64(before))


def _is_base64(text: str) -> bool:
    """Images and signatures hold every short prefix by chance."""
    return bool(pattern(r"[\w+/-]{80}").match(text)) and sum(map(str.isupper, text)) > 16


def _is_random(body: str) -> bool:
    """False for a stand-in such as `xxxx` or `your-key-here`, and for a long hyphenated name."""
    return len(set(body)) > 5 and not (
        body.endswith("EXAMPLE")
        or pattern(r"(?i)x{8}|\byour[_-]").search(body)
        or pattern(r"(?:(?:[a-z]{1,14}+|[A-Z]{1,14}+)\d{0,2}+(?:[_-]++|\Z))++").fullmatch(body)
    )


RULES: list[Rule] = [
    (literals.split(), partial(look, kind, source), None)
    for look, table in ((_prefixed, _KEYS), (_nearby, _NEARBY))
    for kind, literals, source in table
]
