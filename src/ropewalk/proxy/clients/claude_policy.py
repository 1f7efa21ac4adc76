"""Finds an organisation's policy that Claude Code would lose, or refuse, behind a base URL.

Each `find_` function returns the reason to set no base URL, or an empty string.
"""

import asyncio
import subprocess
from collections.abc import Mapping

import aiohttp
from yarl import URL

from ropewalk import codec
from ropewalk.client_settings import Layer, find_layer, parse_layer, read_layer
from ropewalk.client_settings import claude_code as settings
from ropewalk.proxy.upstream import Route, open_session
from ropewalk.wire.dialect import Json

API = URL("https://api.anthropic.com")
_TIMEOUT_SECONDS = 5
_PERSONAL_PLANS = ("pro", "max")
# These tie a session to an endpoint or a login, or bring in settings that cannot be read here.
_DEVICE_KEYS = (
    *("allowedProviders", "forceRemoteSettingsRefresh", "forceLoginOrgUUID", "forceLoginMethod"),
    *("forceLoginGatewayUrl", "inferenceIdpOidc", "policyHelper", "policyHelpers"),
)
# Logins that do not show whose they are.
_OPAQUE_LOGINS = (
    *("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR"),
    *("CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"),
)
_COST = "and a base URL would turn off its policy"


def find_device_conflict(managed: list[Layer]) -> str:
    """The rest of a machine's managed settings hold behind a base URL."""
    for key in _DEVICE_KEYS:
        if (layer := find_layer(managed, key)) and layer.get(key):
            return f"your organisation's policy sets {key} in {layer.origin}"
    return ""


def find_server_policy(
    program: str, environment: Mapping[str, str], route: Route, may_log_in: bool
) -> str:
    """Claude Code fetches server-managed settings only when it talks to Anthropic directly."""
    limits = read_layer("managed", settings.folder() / "policy-limits.json")
    if settings.read_server_policy().values or _has_policy(limits.values):
        return f"your organisation manages Claude Code, {_COST}"
    for name in filter(environment.get, _OPAQUE_LOGINS):
        return f"{name} may belong to an organisation, {_COST}"
    plan = _read_plan(program, environment)
    if plan is not None and plan not in _PERSONAL_PLANS:
        return f"the login {'belongs' if plan else 'may belong'} to an organisation, {_COST}"
    if key := environment.get("ANTHROPIC_API_KEY"):
        return asyncio.run(_ask_about_key(key, route))
    if may_log_in and not plan:
        return f"the login that Claude Code has yet to get may belong to an organisation, {_COST}"
    return ""


def _read_plan(program: str, environment: Mapping[str, str]) -> str | None:
    """Return the stored login's plan: empty if it is unknown, and None if there is no login."""
    stored = read_layer("login", settings.folder() / ".credentials.json")
    state = settings.read_state()
    if state.get("primaryApiKey"):
        return ""
    if stored.get("claudeAiOauth"):
        return str(stored.get("claudeAiOauth", "subscriptionType") or "")
    if not state.get("oauthAccount"):
        return None
    try:  # The login is in the system's keychain, which only Claude Code should open.
        status = subprocess.run(
            [program, "auth", "status", "--json"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**environment, "ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": ""},
            timeout=_TIMEOUT_SECONDS,
        )
        return str(parse_layer("login", program, status.stdout).get("subscriptionType") or "")
    except (subprocess.TimeoutExpired, ValueError):
        return ""


async def _ask_about_key(key: str, route: Route) -> str:
    """Every API key has an organisation, so make the two requests that Claude Code starts with."""

    async def has_policy(name: str) -> bool:
        async with http.get(
            API / "api/claude_code" / name,
            headers={"x-api-key": key.strip()},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS),
            **route.request_options(API),
        ) as reply:
            # A 401 is for a gateway's key. Without a request id, the reply is not Anthropic's.
            if reply.status in (204, 401, 404) and "request-id" in reply.headers:
                return False
            if reply.status != 200:
                raise ValueError(reply.status)
            return _has_policy(codec.loads(await reply.read()))

    async with open_session() as http:
        asked = map(has_policy, ("settings", "policy_limits"))
        answers = await asyncio.gather(*asked, return_exceptions=True)
    if True in answers:
        return f"the API key's organisation manages Claude Code, {_COST}"
    if any(answers):
        return f"{API.host} did not say whether the API key's organisation has a policy"
    return ""


def _has_policy(answer: Json) -> bool:
    """Return True if a reply from either endpoint sets anything."""
    return any(map(answer.get, ("settings", "restrictions", "compliance_taints")))
