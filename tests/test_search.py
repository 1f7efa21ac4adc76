import json
import random
import subprocess
import sys
import time

import pytest
from made_up import Transcript

from ropewalk import Archive, InputError

DAY = 86_400


@pytest.fixture
def history(home):
    return home / ".claude" / "projects" / "shop"


@pytest.fixture
def archived(history):
    """Archive one session for each prompt, named by its position."""

    def make(*prompts):
        for number, prompt in enumerate(prompts):
            Transcript(history, f"s{number}").prompt(prompt).reply("Done.")
        archive = Archive()
        archive.index()
        return archive

    return make


def found(archive, query, **options):
    return [hit.session for hit in archive.search(query, **options)]


def test_words_inside_unspaced_scripts_are_found(archived):
    """R07"""
    archive = archived(
        "请修复数据库连接超时", "設定ファイルを更新した", "로그인오류를 고쳤다", "连续接受"
    )
    wanted = {"连接": "s0", "数据库": "s0", "ファイル": "s1", "ﾌｧｲﾙ": "s1", "오류": "s2"}
    assert {query: found(archive, query) for query in wanted} == {q: [s] for q, s in wanted.items()}
    assert found(archive, "数据库为什么超时？")[0] == "s0"


def test_text_is_found_as_it_was_typed(archived):
    """R08"""
    texts = [
        "rate-limit",
        "app.config.ts",
        "std::vector",
        "C++",
        "don't retry",
        "=>",
        "--no-verify",
    ]
    archive = archived(*(f"about {text} here" for text in texts), "plan C is to limit the rate")
    assert [found(archive, text)[0] for text in texts] == [f"s{n}" for n in range(len(texts))]


def test_signs_decide_even_where_the_word_is_everywhere(history):
    for number in range(4):
        crowd = Transcript(history, f"crowd{number}")
        for line in range(60):
            crowd.prompt(f"option c {line}")
    Transcript(history, "wanted").call(
        "Bash", "built with C++ " + "and more " * 900, command="make"
    )
    archive = Archive()
    archive.index()
    assert found(archive, "C++")[0] == "wanted"


def test_any_text_is_a_valid_query(archived):
    """R08"""
    archive = archived("alpha OR beta", 'a "quoted" word')
    rng = random.Random(8)
    pieces = [
        '"',
        "*",
        "OR",
        "NEAR(",
        ")",
        "^",
        ":",
        "-",
        " ",
        "\0",
        "\ud83d",
        "é",
        "接",
        "alpha",
        "\\",
    ]
    for query in ("", *pieces, *("".join(rng.choices(pieces, k=5)) for _ in range(200))):
        for exact in (False, True):
            assert {hit.session for hit in archive.search(query, exact=exact)} <= {"s0", "s1"}
    assert found(archive, "OR") == ["s0"]
    with pytest.raises(InputError, match="limit of 10,000"):
        archive.search("x" * 10_001)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("UserName", "call getUserNameById next"),
        ("user_name", "call getUserNameById next"),
        ("getusernamebyid", "call getUserNameById next"),
        ("github", "push it to GitHub"),
        ("GitHub", "push it to github"),
        ("retrying uploads", "retry the upload"),
        ("wrote migration", "write the migration"),
        ("databsae lock", "the database lock is held"),
        ("миграцея", "сломалась миграция"),
        ("reconcil", "run the reconciler"),
        ("cafe", "the Café page"),
        ("why did we stop using the message broker?", "We replaced the broker with a table."),
    ],
)
def test_near_spellings_are_found(archived, query, text):
    assert found(archived("nothing to see in the logs", text), query) == ["s1"]


def test_nonsense_finds_nothing(archived):
    archive = archived("the unique marker is set")
    assert found(archive, "zzzqqq") == found(archive, "unique_marker_absent") == []


def test_every_kind_of_text_is_covered_and_can_be_filtered(history):
    session = Transcript(history, "s").prompt("alpaca").reply("badger")
    session.call("Bash", "dingo", command="make coyote")
    session.call(
        "Edit", "ok", file_path="/shop/ferret/egret.py", old_string="a", new_string="gecko"
    )
    session.call("Bash", "heron: not found", failed=True, command="ls")
    archive = Archive()
    archive.index()
    kinds = {"alpaca": "prompt", "badger": "reply", "coyote": "command", "dingo": "output"}
    kinds |= {"ferret/egret.py": "edit", "gecko": "edit", "heron": "error"}
    for query, kind in kinds.items():
        (hit,) = archive.search(query, kinds=[kind])
        assert (hit.kind, hit.files) == (kind, ["/shop/ferret/egret.py"])
        assert [hit.snippet[a:b] for a, b in hit.highlights] == [query]
        assert query in archive.show(hit.ref)
        assert not archive.search(query, kinds=["thinking"])


def test_filters(history):
    now = time.time()
    Transcript(history, "old", cwd="/blog", start=now - 40 * DAY).prompt("deploy")
    new = Transcript(history, "new", branch="fix", start=now - DAY).prompt("deploy")
    new.call("Read", "x", file_path="/shop/src/app.py")
    archive = Archive()
    archive.index()
    day = time.strftime("%d %B %Y", time.localtime(now - 40 * DAY + 1))
    for options in (
        {"project": "shop"},
        {"branch": "fix"},
        {"since": "2w"},
        {"file": "src/app.py"},
    ):
        assert found(archive, "deploy", **options) == ["new"]
    for options in ({"project": "/blog"}, {"project": "BLOG"}, {"until": day}):
        assert found(archive, "deploy", **options) == ["old"]
    assert found(archive, "deploy", client="codex") == found(archive, "deploy", file="pp.py") == []
    for options in ({"since": "01/02/2026"}, {"since": "2026-02-30"}, {"project": "nope"}):
        with pytest.raises(InputError, match=next(iter(options.values()))):
            archive.search("deploy", **options)


def test_exact_finds_the_very_text_even_inside_long_output(history):
    Transcript(history, "a").call("Bash", "x\n" * 3000 + 'exponentialBackoff("é")', command="ls")
    Transcript(history, "b").prompt("exponential backoff")
    archive = Archive()
    archive.index()
    (hit,) = archive.search('tialBackoff("é', exact=True)
    assert (hit.session, hit.snippet) == ("a", 'exponentialBackoff("é")')
    assert found(archive, "tialbackoff", exact=True) == []


def test_age_and_kind_break_ties_but_do_not_bury_an_exact_match(history):
    now = time.time()
    Transcript(history, "ancient", start=now - 900 * DAY).reply("the cache warms slowly")
    Transcript(history, "loose", start=now).prompt("slowly, something warms the other cache")
    Transcript(history, "older", start=now - 90 * DAY).prompt("flaky test")
    Transcript(history, "newer", start=now - DAY).prompt("flaky test")
    Transcript(history, "printed", start=now - DAY).call("Bash", "flaky test", command="ls")
    archive = Archive()
    archive.index()
    assert found(archive, "cache warms slowly") == ["ancient", "loose"]
    assert found(archive, "flaky test") == ["newer", "older", "printed"]


def test_a_prompt_typed_during_a_tool_call_is_found_once(history):
    """R09"""
    session = Transcript(history, "s").prompt("start").call("Bash", "ok", command="make")
    session.record(
        "attachment", attachment={"type": "queued_command", "prompt": "skip the migration"}
    )
    session.reply("Skipped.")
    archive = Archive()
    archive.index()
    assert [hit.kind for hit in archive.search("skip the migration")] == ["prompt"]
    texts = [event.text for event in archive.find("s")[1]]
    assert texts == ["start", "", "skip the migration", "Skipped."]


def test_sub_agents_belong_to_their_parent(history, cli):
    """R10"""
    Transcript(history, "parent").prompt("survey the fish")
    Transcript(history, "parent", agent="1").prompt("count the stripes").reply("zebrafish")
    Transcript(history, "parent", agent="2").prompt("count the fins").reply("guppy")
    for query in ("zebrafish", "guppy"):
        assert [hit["session"] for hit in cli("search", query, "--json")] == ["parent"]
    assert cli("search", "stripes", "--kind", "prompt", "--json") == []
    (row,) = cli("sessions", "--json")
    assert (row["prompts"], row["replies"], row["title"]) == (1, 2, "survey the fish")


def test_an_agents_own_look_ups_are_not_hits(history):
    """R30"""
    Transcript(history, "source").prompt("deploy from the release branch")
    echo = Transcript(history, "echo").call("mcp__ropewalk__search", "…", query="release branch")
    echo.call("Bash", "the release branch", command="ropewalk search release branch")
    archive = Archive()
    archive.index()
    assert found(archive, "release branch") == ["source"]


def test_a_superseded_fact_is_marked_and_added_facts_are_found(history, cli):
    """R13"""
    Transcript(history, "old", start=1.7e9).prompt("Always deploy from master.")
    Transcript(history, "new", start=1.71e9).prompt("Always deploy from release.")
    cli("facts", "add", "Staging is reset every night", "--project", "shop")
    cli("facts")
    snippets = {hit["session"]: hit["snippet"] for hit in cli("search", "deploy", "--json")}
    assert snippets == {
        "old": "(superseded) Always deploy from master.",
        "new": "Always deploy from release.",
    }
    assert [hit["kind"] for hit in cli("search", "staging", "--json")] == ["fact"]
    assert len(cli("search", "deploy", "--kind", "fact", "--json")) == 2


def test_a_failure_finds_its_earlier_fix(history, cli):
    error = "ModuleNotFoundError: No module named 'yaml'"
    session = Transcript(history, "s").prompt("run the importer")
    session.call("Bash", f"Exit code 1\n{error}", failed=True, command="python import.py")
    session.call("Bash", "Installed", command="pip install pyyaml")
    session.call("Bash", "12 rows", command="python import.py")
    (fix,) = cli("search", "--error", "--json", stdin=f'File "/other/x.py", line 3\n{error}')
    assert "pip install pyyaml" in fix["fix"]
    assert cli("search", "--error", "KeyError: 'basket'", "--json") == []
    assert "pip install pyyaml" in cli("show", "s").stdout.partition("# Record")[2]


def test_the_command_picks_up_news_and_prints_plain_text_into_a_pipe(history, cli):
    session = Transcript(history, "s").prompt("first \x1b[2Jwords")
    assert cli("search", "later", "--json") == []
    session.prompt("later \x1b]0;title\x07 words")
    (hit,) = cli("search", "later", "--json")
    assert hit.keys() >= {"session", "title", "project", "client", "time", "kind", "snippet"}
    printed = cli("search", "later", "words").stdout
    assert hit["ref"] in printed
    assert "\x1b" not in printed


def test_known_items_in_the_corpus(shared, tmp_path):

    corpus, queries = shared / "corpus" / "claude-code", tmp_path / "queries.json"
    maker = shared / "findability" / "make_queries.py"
    options = ["--seed", "77", "--per-kind", "8"]
    subprocess.run([sys.executable, maker, corpus, queries, *options], check=True)
    archive = Archive()
    archive.index(corpus)
    missed = [
        query["query"]
        for query in json.loads(queries.read_bytes())
        if set(found(archive, query["query"], limit=5)).isdisjoint(query["sessions"])
    ]
    assert len(missed) <= 1, missed
