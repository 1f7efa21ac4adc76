import base64
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import apsw
import pytest
from made_up import Transcript

from ropewalk import Archive, InputError, RopewalkError, Session, ingest
from ropewalk.codec import zstd
from ropewalk.events import Event, Usage

KEY = "sk-ant-api03-" + "Zq7xW2" * 15 + "AA"
PASSWORD = "hunter2" + "Xk93bq"
ROLES = ("user", "assistant")


@pytest.fixture
def history(home):
    return home / ".claude" / "projects" / "-shop"


@pytest.fixture
def store():
    return Path(os.environ["ROPEWALK_HOME"])


def indexed():
    archive = Archive()
    archive.index()
    return archive


def texts(archive, session):
    return [event.text or event.output for event in archive.find(session)[1]]


def all_bytes(store):
    """Every file of the store as it lies on disk, and every value in it unpacked."""
    found = [path.read_bytes() for path in store.rglob("*") if path.is_file()]
    for name, tables in (("archive.db", ("frames", "blobs")), ("index.db", ("blocks",))):
        database = apsw.Connection(str(store / name))
        for table in tables:
            found += [zstd.decompress(d) for (d,) in database.execute(f"SELECT data FROM {table}")]
        database.close()
    return b"".join(found).lower()


def test_a_file_that_grew_adds_only_its_new_bytes(history, store):
    session = Transcript(history, "s").prompt("one")
    archive = indexed()
    session.reply("two")
    assert (archive.index().files, archive.index().files) == (1, 0)
    (transcript,) = archive.store.transcripts.of_session("s")
    pieces = [piece for _, piece in archive.store.transcripts.pieces(transcript)]
    assert pieces == session.path.read_bytes().splitlines(keepends=True)
    if os.name == "posix":
        assert {path.stat().st_mode & 0o777 for path in store.iterdir()} == {0o600}


def test_a_rewritten_or_truncated_file_loses_and_doubles_nothing(history):
    session = Transcript(history, "s").prompt("one").reply("two").prompt("three")
    archive = indexed()
    session.path.write_bytes(session.path.read_bytes().splitlines(keepends=True)[0])
    archive.index()
    session.prompt("four")
    archive.index()
    assert texts(archive, "s") == ["one", "two", "three", "four"]
    assert archive.store.counts("s").prompts == 3


def test_a_deleted_transcript_outlives_a_rebuild(history, cli):
    """R11"""
    long_output = "".join(f"line {n} é\n" for n in range(900))
    Transcript(history, "s").prompt("zebrafish").call("Bash", long_output, command="make")
    cli("index")
    shutil.rmtree(history)
    before = cli("search", "zebrafish", "--json"), cli("show", "s", "--full").stdout
    cli("index", "--rebuild")
    assert (cli("search", "zebrafish", "--json"), cli("show", "s", "--full").stdout) == before
    assert long_output in before[1]


def test_a_torn_line_waits_and_a_bad_one_costs_only_itself(history):
    session = Transcript(history, "s").prompt("one").prompt("two").prompt("three")
    one, two, three = session.path.read_bytes().splitlines(keepends=True)
    session.path.write_bytes(one + b"{broken\n" + two + three[:40])
    archive = Archive()
    assert (archive.index().bad_lines, texts(archive, "s")) == (2, ["one", "two"])
    session.path.write_bytes(one + b"{broken\n" + two + three)
    assert (archive.index().bad_lines, texts(archive, "s")) == (1, ["one", "two", "three"])


def test_a_file_that_is_no_transcript_is_named_and_the_rest_is_indexed(tmp_path, cli):
    Transcript(tmp_path / "runs", "s").prompt("kept")
    (stray := tmp_path / "runs" / "notes.txt").write_text("shopping list")
    assert "notes.txt" in cli("index", tmp_path / "runs").stderr
    assert "notes.txt" in cli("index", stray, code=2).stderr
    assert "gone.jsonl" in cli("index", "gone.jsonl", code=2).stderr
    assert [row["session"] for row in cli("sessions", "--json")] == ["s"]


def test_repeated_history_and_images_are_stored_once(tmp_path, store):
    """R22, at a fifth of its size."""
    image = (
        "data:image/png;base64," + base64.b64encode(random.Random(1).randbytes(1_500_000)).decode()
    )
    content = [
        {"type": "input_text", "text": "paint it teal"},
        {"type": "input_image", "image_url": image},
    ]
    prompt = {"type": "message", "role": "user", "content": content}
    records = [
        ("session_meta", {"id": "c1", "cwd": "/shop"}),
        ("response_item", prompt),
        ("event_msg", {"type": "user_message", "message": "paint it teal"}),
        *[("compacted", {"message": "", "replacement_history": [prompt]})] * 20,
    ]
    path = tmp_path / "rollout.jsonl"
    with path.open("w") as file:
        for n, (kind, payload) in enumerate(records):
            stamp = f"2026-03-01T10:00:{n:02}Z"
            print(json.dumps({"timestamp": stamp, "type": kind, "payload": payload}), file=file)
    archive = Archive()
    tracemalloc.start()
    archive.index(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert texts(archive, "c1").count("paint it teal") == len(archive.search("teal")) == 1
    (transcript,) = archive.store.transcripts.of_session("c1")
    assert b"".join(p for _, p in archive.store.transcripts.pieces(transcript)) == path.read_bytes()
    archive.store.database.close()
    assert sum(file.stat().st_size for file in store.iterdir()) < path.stat().st_size / 15
    assert peak < path.stat().st_size * 0.6


def test_secrets_reach_no_file_and_no_output(history, store, cli):
    """R25"""
    said = f"staging fails with {KEY} at postgres://app:{PASSWORD}@db.internal/shop"
    Transcript(history, "s").prompt(said).reply(said).call("Bash", said, command=f"echo {said}")
    Archive().record(Session("own", "library", title=said), [{"role": "user", "content": said}])
    printed = cli("search", "staging fails").stdout + cli("export", "s").stdout
    assert printed.count("staging fails") > 3
    for secret in (KEY[13:], PASSWORD):
        assert secret not in printed
        assert secret.lower().encode() not in all_bytes(store)


def test_forget_leaves_no_trace_and_lasts(history, store, cli):
    gone = Transcript(history, "gone", cwd="/quokka").prompt("wombat plans")
    gone.call("Write", "wombat " * 900, file_path="/quokka/wombat.md", content="wombat")
    Transcript(history, "gone", agent="1").prompt("find the wombat")
    Transcript(history, "kept").prompt("other plans")
    archive = indexed()
    archive.pin("wombat", session="gone")
    archive.store.cache.put("facts", "all", "wombat")
    (store / "faults.log").write_text("wombat")
    cli("forget", "gon")
    gone.prompt("more on the wombat")
    for words in (["index"], ["index", "--rebuild"], ["index", gone.path]):
        cli(*words)
        assert b"wombat" not in all_bytes(store)
        assert b"quokka" not in all_bytes(store)
        assert [hit["session"] for hit in cli("search", "plans", "--json")] == ["kept"]


def test_excluded_projects_stay_out_until_they_are_let_in(history, store, repository):
    secret = repository("clients/bank")
    worktree = secret.parent.parent / "elsewhere"
    subprocess.run(["git", "worktree", "add", "-q", worktree], cwd=secret, check=True)
    folders = {"a": secret, "b": worktree, "c": "/tmp/diary/notes", "d": "/shop"}
    for name, folder in folders.items():
        Transcript(history, name, cwd=folder).prompt("open" if name == "d" else "wombat")
    outputs = Transcript(history, cwd=secret).prompt("wombat").path.with_suffix("") / "tool-results"
    outputs.mkdir(parents=True)
    (outputs / "long.txt").write_text("wombat")
    early = {"type": "queue-operation", "operation": "enqueue", "content": "wombat"}
    (history / "e.jsonl").write_text(json.dumps(early) + "\n")
    store.mkdir()
    (store / "config.toml").write_text(f"[archive]\nexclude = ['{secret}', 'Diary']\n")
    assert [session.id for session in indexed().sessions()] == ["d"]
    assert b"wombat" not in all_bytes(store)
    (store / "config.toml").unlink()
    assert len(indexed().sessions()) == 6


def test_restore_puts_back_what_is_missing_and_never_overwrites(history):
    main = Transcript(history, "s").prompt("one").reply("two")
    agent = Transcript(history, "s", agent="1").prompt("task")
    originals = {str(file.path): file.path.read_bytes() for file in (main, agent)}
    archive = indexed()
    with pytest.raises(RopewalkError, match="still there"):
        archive.restore("s")
    shutil.rmtree(history)
    assert {path: Path(path).read_bytes() for path in archive.restore("s")} == originals
    archive.index()
    assert texts(archive, "s") == ["one", "two", "task"]


def test_an_export_can_be_indexed_elsewhere(history, tmp_path):
    Transcript(history, "s").prompt("one").call("Bash", "```\nout", failed=True, command="make")
    archive, other = indexed(), Archive(tmp_path / "other")
    (tmp_path / "s.jsonl").write_text(archive.export("s", "jsonl"))
    other.index(tmp_path / "s.jsonl")
    assert other.find("s") == archive.find("s")
    assert "````\n```\nout\n````" in archive.export("s")


def test_an_event_on_the_wire_and_in_a_transcript_is_there_once(history):
    archive = Archive()
    messages = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "two"}]
    archive.record("s", messages[:1])
    archive.record("s", messages)
    refs = [event.ref for event in archive.find("s")[1]]
    Transcript(history, "s").prompt("one").reply("two")
    archive.index()
    archive.record("s", [*messages, {"role": "user", "content": "three"}])
    assert texts(archive, "s") == ["one", "two", "three"]
    assert [event.ref for event in archive.find("s")[1]][:2] == refs
    assert archive.store.counts("s")[:2] == (2, 1)


def test_a_project_is_a_repository(history, repository, tmp_path):
    """R27"""
    shop, blog = repository("shop/api"), repository("blog/api")
    (shop / "web").mkdir()
    subprocess.run(["git", "worktree", "add", "-q", tmp_path / "tree"], cwd=shop, check=True)
    subprocess.run(["git", "clone", "-q", shop, tmp_path / "copy"], check=True)
    folders = [shop, shop / "web", tmp_path / "tree", tmp_path / "copy", shop / "deleted", blog]
    for number, folder in enumerate(folders):
        Transcript(history, f"s{number}", cwd=folder).prompt("hello")
    archive = indexed()
    assert {s.id for s in archive.sessions(shop / "web")} == {"s0", "s1", "s2", "s3", "s4"}
    assert [s.id for s in archive.sessions(blog)] == ["s5"]


@pytest.mark.parametrize("remotes", [False, True])
def test_the_same_first_commit_by_chance_is_not_the_same_project(
    history, tmp_path, monkeypatch, remotes
):
    """R27"""
    for name in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{name}_DATE", "2026-01-01T00:00:00Z")
    for name in ("shop", "blog"):
        subprocess.run(["git", "init", "-q", tmp_path / name], check=True)
        steps = [
            ["commit", "-qm", "init", "--allow-empty"],
            ["clone", "-q", ".", f"../{name}-clone"],
        ]
        steps += [["remote", "add", "origin", f"https://example.com/{name}.git"]] * remotes
        for words in steps:
            subprocess.run(["git", *words], cwd=tmp_path / name, check=True)
    shutil.copytree(tmp_path / "shop", tmp_path / "shop-copy")
    for name in ("shop", "blog", "blog-clone", "shop-clone", "shop-copy"):
        Transcript(history, name, cwd=tmp_path / name).prompt("hello")
        archive = indexed()
    assert {s.id for s in archive.sessions(tmp_path / "blog")} == {"blog", "blog-clone"}
    assert len(archive.sessions(tmp_path / "shop")) == 3


def test_other_words_under_the_same_id_hide_nothing(history):
    session = Transcript(history, "s").prompt("ibis")
    archive = indexed()
    session.path.write_text(session.path.read_text().replace("ibis", "heron"))
    archive.index()
    assert texts(archive, "s") == ["ibis", "heron"]


def test_a_copy_without_usage_does_not_replace_one_with_it():
    archive, reply = Archive(), Event("reply", "1", "Done.", usage=Usage(5, 7))
    archive.record("s", [reply])
    archive.record("s", [reply._replace(usage=None)])
    assert [event.usage for event in archive.find("s")[1]] == [Usage(5, 7)]


@pytest.mark.parametrize(
    ("records", "said"),
    [
        ([{"sessionId": "s", "messages": [{"type": "user", "content": "hi"}]}], ["hi"]),
        ([{"type": "user", "sessionId": "s", "message": {"content": "yes"}}] * 2, ["yes", "yes"]),
        (
            [{"type": "session_meta", "payload": {"id": "s"}}]
            + [
                {
                    "type": "compacted",
                    "payload": {
                        "replacement_history": [
                            {"type": "message", "role": "user", "content": "hi"}
                        ]
                    },
                }
            ]
            * 2,
            ["hi"],
        ),
    ],
)
def test_bare_transcripts_lose_no_prompt(tmp_path, records, said):
    (path := tmp_path / "bare").write_text("\n".join(map(json.dumps, records)))
    archive = Archive()
    archive.index(path)
    assert [event.text for event in archive.find("s")[1] if event.kind == "prompt"] == said


@pytest.mark.parametrize("committed", [True, False])
def test_a_renamed_repository_keeps_its_sessions(history, repository, tmp_path, cli, committed):
    """R28"""
    draft = repository("draft") if committed else tmp_path / "draft"
    subprocess.run(["git", "init", "-q", draft], check=True)
    Transcript(history, "s", cwd=draft).prompt("hello")
    cli("index")
    shop = draft.rename(tmp_path / "shop")
    (hit,) = cli("search", "hello", "--project", ".", "--json", cwd=shop)
    assert (hit["session"], hit["project"]) == ("s", "shop")


def test_windows_folders_ignore_case_and_posix_folders_do_not(history):
    """R34"""
    folders = ["D:\\Code\\Shop", "d:\\code\\shop", "D:/Code/Shop/", "/code/Shop", "/code/shop"]
    for number, folder in enumerate(folders):
        Transcript(history, f"s{number}", cwd=folder).prompt("hello")
    archive = indexed()
    assert {s.id for s in archive.sessions("d:\\CODE\\shop")} == {"s0", "s1", "s2"}
    assert [s.id for s in archive.sessions("/code/Shop")] == ["s3"]
    with pytest.raises(InputError, match="several projects"):
        archive.sessions("shop")


def test_many_writers_lose_and_double_nothing(history):
    sessions = [Transcript(history, f"s{n}") for n in range(4)]
    writers = []
    for turn in range(8):
        for session in sessions:
            session.prompt(f"turn {turn}")
        writers.append(subprocess.Popen([sys.executable, "-m", "ropewalk", "index"]))
    assert [writer.wait() for writer in writers] == [0] * 8
    store = Archive().store
    for session in sessions:
        (transcript,) = store.transcripts.of_session(session.session)
        assert (
            b"".join(p for _, p in store.transcripts.pieces(transcript))
            == session.path.read_bytes()
        )
        assert [e.text for e in store.events(session.session)] == [f"turn {n}" for n in range(8)]


def test_search_answers_while_another_process_holds_the_lock(history, cli):
    session = Transcript(history, "s").prompt("first")
    archive = indexed()
    session.prompt("second")
    with archive.store.database.writing():
        done = cli("search", "first")
    assert "first" in done.stdout
    assert "1 changed file not read yet" in done.stderr


@pytest.mark.parametrize("damage", [b"", b"not a database" * 999])
def test_a_lost_index_comes_back_from_the_archive(history, store, cli, damage):
    Transcript(history, "s").prompt("zebrafish")
    cli("index")
    shutil.rmtree(history)
    (store / "index.db").write_bytes(damage)
    assert len(cli("search", "zebrafish", "--json")) == 1


def test_a_newer_store_is_refused_untouched(history, store, cli):
    Transcript(history, "s").prompt("one")
    cli("index")
    database = apsw.Connection(str(store / "archive.db"))
    database.pragma("user_version", 999)
    database.close()
    before = {path: path.read_bytes() for path in store.iterdir()}
    for words in (["search", "one"], ["index", "--rebuild"]):
        assert "newer ropewalk" in cli(*words, code=1).stderr
    assert {path: path.read_bytes() for path in store.iterdir()} == before


def test_stored_counts_agree_with_the_corpus(shared, tmp_path):
    columns = ("prompts", "replies", "tool_calls", "files_edited")
    with (shared / "corpus" / "COUNTS.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for number, row in enumerate(rows):
        archive = Archive(tmp_path / str(number))
        report = archive.index(shared / "corpus" / row["file"])
        (session,) = archive.sessions()
        counted = (*archive.store.counts(session.id)[:4], report.bad_lines)
        assert counted == tuple(int(row[name]) for name in (*columns, "bad_lines")), row["file"]
        archive.store.database.close()


def test_a_document_that_is_saved_after_each_turn_costs_only_what_changed(tmp_path, store):
    rng, path, messages = random.Random(1), tmp_path / "run.json", []
    archive = Archive()
    for turn in range(40):
        messages += [{"role": role, "content": rng.randbytes(4000).hex(" ")} for role in ROLES]
        path.write_text(json.dumps({"saved": turn, "messages": messages}, indent=1))
        archive.index(path)
    archive.rebuild()
    (session,) = archive.sessions()
    assert texts(archive, session.id) == [message["content"] for message in messages]
    newest = archive.store.transcripts.of_session(session.id)[-1]
    assert [piece for _, piece in archive.store.transcripts.pieces(newest)] == [path.read_bytes()]
    archive.store.database.close()
    assert (store / "archive.db").stat().st_size < 3 * path.stat().st_size


def test_a_command_answers_in_full_after_the_index_was_lost(history, store, cli, monkeypatch):
    for number in range(30):
        Transcript(history, f"s{number}").prompt("zebrafish")
    indexed().store.database.close()
    shutil.rmtree(history)
    (store / "index.db").unlink()
    monkeypatch.setattr(ingest, "_REFRESH_SECONDS", 0)
    archive = Archive()
    assert ingest.refresh(archive.store) == 0
    assert len(archive.search("zebrafish", 50)) == 30


def test_a_forgotten_sessions_path_goes_with_its_file(home, store, cli):
    session = Transcript(home / ".claude" / "projects" / "-takeover", "s", cwd="/takeover")
    session.prompt("one")
    cli("index")
    session.path.unlink()
    cli("forget", "s")
    assert b"takeover" not in all_bytes(store)


def test_a_file_that_was_away_is_read_on_from_where_it_was(tmp_path, cli):
    session = Transcript(tmp_path / "disk", "s").prompt("one")
    cli("index", session.path)
    (tmp_path / "disk").rename(tmp_path / "away")
    cli("sessions")
    (tmp_path / "away").rename(tmp_path / "disk")
    session.reply("two")
    archive = indexed()
    assert texts(archive, "s") == ["one", "two"]
    assert len(archive.store.transcripts.of_session("s")) == 1


@pytest.mark.parametrize("marker", [".hg", ".jj", ".svn"])
def test_a_repository_of_another_kind_is_one_project(history, tmp_path, marker):
    for folder in (marker, "web"):
        (tmp_path / "shop" / folder).mkdir(parents=True)
    Transcript(history, "top", cwd=tmp_path / "shop").prompt("one")
    Transcript(history, "below", cwd=tmp_path / "shop" / "web").prompt("two")
    assert len(indexed().sessions(tmp_path / "shop" / "web")) == 2


def test_forget_takes_all_that_was_made_from_the_session(history, store, cli, repository):
    shop = repository("shop")
    Transcript(history, "other", cwd=shop).prompt("Always run the linter.")
    Transcript(history, "s", cwd=shop).prompt("Never mention zebrafish in the docs.").reply("Ok.")
    (fact,) = cli("facts", "--session", "s", "--json")
    cli("pin", fact["ref"], cwd=shop)
    for words in (["brief"], ["inspect", "s"], ["stats"], ["compress", "s", "--budget", 500]):
        cli(*words, cwd=shop)
    cli("forget", "s")
    assert b"zebrafish" not in all_bytes(store)


def test_a_pin_in_a_plain_folder_stays_when_that_becomes_a_repository(tmp_path):
    (shop := tmp_path / "shop").mkdir()
    Archive().pin("Deploy on weekdays only.", project=shop)
    for words in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "first"]):
        subprocess.run(["git", *words], cwd=shop, check=True)
    assert [pin.text for pin in Archive().pins(project=shop)] == ["Deploy on weekdays only."]


def test_a_store_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RopewalkError, match=r"cannot use the store in .*store: "):
        Archive(tmp_path / "file" / "store").sessions()
