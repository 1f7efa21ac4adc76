"""`ropewalk run`: which upstream a client gets, and that it runs as if started directly."""
# ruff: noqa: F811

import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from proxy_rig import Server
from run_rig import LOCAL, claude_login, codex_login, install, managed, route, write  # noqa: F401
from yarl import URL

from ropewalk.proxy.clients import UnroutableError, claude, codex, opencode

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs scripts and signals")


def base_url(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def test_claude_goes_where_the_environment_says_or_else_to_anthropic(route, home):
    claude_login(home, "max")
    launch, upstream = route(claude, "-p", "hi")
    assert (upstream.url, launch.arguments) == ("https://api.anthropic.com", ["-p", "hi"])
    assert launch.environment["ANTHROPIC_BASE_URL"] == LOCAL
    assert route(claude, ANTHROPIC_BASE_URL="http://shell")[1].url == "http://shell"


def test_claudes_settings_beat_the_environment_and_its_own_flag_survives(route, home):
    write(home / ".claude" / "settings.json", base_url("http://user"))
    own = '--settings={"model": "opus", "env": {"A": "1"}}'
    launch, upstream = route(claude, own, "hi", ANTHROPIC_BASE_URL="http://shell")
    first, flag, path, last = launch.arguments
    assert (upstream.url, first, flag, last) == ("http://user", own, "--settings", "hi")
    direct = dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")
    merged = {"model": "opus", "env": {"A": "1", "ANTHROPIC_BASE_URL": LOCAL, **direct}}
    claude_login(home, "max")
    assert json.loads(Path(path).read_text()) == merged
    assert route(claude, "--setting-sources", "project")[1].url == "https://api.anthropic.com"


def test_a_cloned_projects_url_gets_no_key_until_claude_trusts_the_folder(route, home):
    claude_login(home, "max")
    write(".claude/settings.json", base_url("http://project"))
    with pytest.raises(UnroutableError, match="not trusted"):
        route(claude)
    trust = {Path.cwd().as_posix(): {"hasTrustDialogAccepted": True}}
    write(home / ".claude.json", {"projects": trust})
    assert route(claude)[1].url == "http://project"


def test_claudes_local_settings_count_from_the_top_of_the_repository(
    route, repository, monkeypatch
):
    write((root := repository("shop")) / ".claude" / "settings.local.json", base_url("http://top"))
    (root / "web").mkdir()
    monkeypatch.chdir(root / "web")
    write(".claude/settings.json", base_url("http://project"))
    assert route(claude, "-p", ANTHROPIC_AUTH_TOKEN="dummy")[1].url == "http://top"


def test_codex_goes_to_the_api_or_to_chatgpt_by_its_login(route, home):
    codex_login(home, "plus")
    launch, upstream = route(codex, "exec", "--", "-c")
    assert launch.arguments == ["-c", f'openai_base_url="{LOCAL}"', "exec", "--", "-c"]
    assert [str(upstream.resolve(URL("/v1/responses"), plan)) for plan in (False, True)] == [
        "https://api.openai.com/v1/responses",
        "https://chatgpt.com/backend-api/codex/responses",
    ]


def test_codex_layers_its_file_a_profile_and_overrides(route, home):
    providers = "".join(f'[model_providers.{id}]\nbase_url = "http://{id}"\n' for id in "abc")
    write(home / ".codex" / "config.toml", f'model_provider = "a"\n{providers}')
    write(home / ".codex" / "work.config.toml", 'model_provider = "b"')
    write(".codex/config.toml", 'model_provider = "c"')
    assert route(codex)[1].url == "http://a"
    assert route(codex, "-p", "work")[1].url == "http://b"
    assert route(codex, "-cmodel_providers.a={base_url='http://d'}")[1].url == "http://d"
    launch, upstream = route(codex, "exec", "-c", "model_provider=c", "hi")
    assert upstream.url == "http://c"
    assert launch.arguments[3:] == ["-c", f'model_providers.c.base_url="{LOCAL}"', "hi"]
    launch, upstream = route(codex, "--oss", "--local-provider", "ollama")
    assert upstream.url == "http://localhost:11434/v1"
    assert launch.environment["CODEX_OSS_BASE_URL"] == LOCAL


@posix
def test_opencode_has_each_provider_routed_that_speaks_a_known_api(route, install):
    apis = {
        "anthropic": ("@ai-sdk/anthropic", ""),
        "google": ("@ai-sdk/google", ""),
        "listed": ("@ai-sdk/openai-compatible", "http://listed/v1"),
        "own": ("@ai-sdk/openai-compatible", ""),
    }
    listing = ""
    for name, (npm, url) in apis.items():
        model = {"providerID": name, "api": {"id": "m", "npm": npm, "url": url}}
        listing += f"{name}/m\n{json.dumps(model | {'limit': {'context': 9000}}, indent=2)}\n"
    inline = {"provider": {"own": {"options": {"baseURL": "http://own/v1", "apiKey": "k"}}}}
    program = install(
        "opencode", f"print({listing!r} if 'models' in sys.argv else {json.dumps(inline)!r})"
    )
    launch, *upstreams = route(
        opencode, program=program, OPENCODE_CONFIG_CONTENT=json.dumps(inline)
    )
    urls = ["https://api.anthropic.com/v1", "http://listed/v1", "http://own/v1"]
    assert [upstream.url for upstream in upstreams] == urls
    assert upstreams[-1].windows == {"m": 9000}
    providers = json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"])["provider"]
    assert providers.keys() == {"anthropic", "listed", "own"}
    assert providers["own"] == {"options": {"baseURL": LOCAL, "apiKey": "k"}}


@posix
def test_arguments_input_and_the_exit_code_pass_through(cli, install, monkeypatch):
    install(
        "claude",
        "from urllib.request import urlopen\n"
        "messages = [{'role': 'user', 'content': input()}]\n"
        "body = json.dumps({'model': 'claude-sonnet-4-6', 'messages': messages}).encode()\n"
        "urlopen(os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages', body).read()\n"
        "print(json.dumps(sys.argv[1:])); sys.exit(7)",
    )
    words = ["--", "--help", "--shadow", "", "two words", "--", "$HOME"]
    with Server() as upstream:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{upstream.url}/team")
        monkeypatch.setenv("HTTP_PROXY", upstream.url)  # Loopback must not go through it.
        done = cli("run", "claude", *words, stdin="hello", code=7)
    assert json.loads(done.stdout) == words
    assert [(seen.path, seen.history[0]["content"]) for seen in upstream.posts] == [
        ("/team/v1/messages", "hello")
    ]
    (line,) = done.stderr.splitlines()
    assert line.startswith("ropewalk: 1 request, 0 compressions: saved 0 prompt tokens and $0.00")


@posix
@pytest.mark.parametrize("variable", ["ROPEWALK_DISABLE", "CLAUDE_CODE_USE_BEDROCK"])
def test_a_client_that_must_not_be_routed_still_runs(cli, install, monkeypatch, variable):
    install("claude", "print(os.environ.get('ANTHROPIC_BASE_URL'))")
    monkeypatch.setenv(variable, "1")
    done = cli("run", "claude")
    assert done.stdout == "None\n"
    assert f"without the proxy: {variable}" in done.stderr


@posix
def test_a_wrapper_that_starts_ropewalk_again_is_stopped(cli, install, monkeypatch):
    install("claude", "os.execlp('ropewalk', 'ropewalk', 'run', 'claude')")
    monkeypatch.setenv("ROPEWALK_DISABLE", "1")
    monkeypatch.setenv("ROPEWALK_RUN_DEPTH", "+++")
    assert "keeps starting" in cli("run", "claude", code=1).stderr


@posix
def test_the_terminals_keys_and_a_kill_reach_the_client_once(install, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", LOCAL)
    install(
        "claude",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])\n"
        "print('<terminal>' if sys.stdin.isatty() else '<pipe>')\n"
        "signal.sigwait([signal.SIGINT]); print('<interrupt>')\n"
        "input(); signal.raise_signal(signal.SIGSTOP)\n"
        "print('<twice>' if signal.sigpending() else '<resumed>'); input()",
    )
    keyboard, terminal = os.openpty()
    start = f"import os; os.login_tty({terminal}); os.execlp('ropewalk', '-', 'run', 'claude')"
    screen = bytearray()

    def expect(text):
        while text not in screen:
            assert select.select([keyboard], [], [], 20)[0], screen
            screen.extend(os.read(keyboard, 1000))

    with subprocess.Popen([sys.executable, "-c", start], pass_fds=[terminal]) as run:
        try:
            expect(b"<terminal>")
            os.write(keyboard, b"\x03")
            expect(b"<interrupt>")
            os.write(keyboard, b"suspend\n")
            assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
            run.send_signal(signal.SIGCONT)
            expect(b"<resumed>")
            run.terminate()
            expect(b"0 requests")
            run.wait(20)
        finally:
            run.kill()
            os.close(keyboard)
            os.close(terminal)
    assert run.returncode == 128 + signal.SIGTERM


def test_an_unknown_client_is_named(cli):
    assert "'gemini' is not one of" in cli("run", "gemini", code=2).stderr
