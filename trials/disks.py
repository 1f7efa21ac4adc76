"""A disk that is full, a store that cannot be written, and an index that is damaged."""

import json
import os
import random
import resource
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from trials.rig import History, UnavailableError, hooks, run

_PAGE = 4096


def size_limit(quick):
    history = History()
    run("index")
    for most in (40_000,) if quick else (0, 4096, 40_000, 100_000):
        history.grow(8, size=200_000)
        limits = {resource.RLIMIT_FSIZE: most}
        hooks(history, limits=limits)
        assert b"cannot use the store" in run("index", code=1, limits=limits).stderr
        _answers(limits=limits)
        run("index")
        history.check()
    return "search answers, and index then catches up"


def full_disk(quick):
    history, home = History(), _home()
    home.mkdir()
    with _mounted("mount -t tmpfs -o size=4m none $0") as (inside, root):
        filler = Path(f"{root}{home}/filler")
        run("index", before=inside)
        for room in (0,) if quick else (0, 20_000, 80_000):
            history.grow(4, size=200_000)
            filler.write_bytes(bytes(shutil.disk_usage(filler.parent).free - room))
            hooks(history, before=inside)
            assert b"cannot use the store" in run("index", code=1, before=inside).stderr
            _answers(before=inside)
            filler.unlink()
            run("index", before=inside)
        shutil.copytree(filler.parent, Path.home() / "copy")
    history.check(Path.home() / "copy")
    return "search answers, and index then catches up"


def read_only_mount(quick):
    history = History()
    run("index")
    with _mounted("mount --bind $0 $0 && mount -o remount,bind,ro $0") as (inside, _):
        _only_reads(history, quick, before=inside)
    return "search answers, also beside a writer and after its kill"


def read_only_folder(quick):
    """In a user namespace, root is an ordinary user who owns its files."""
    history = History()
    run("index")
    ordinary = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    if subprocess.run([*ordinary, "true"], capture_output=True).returncode:
        raise UnavailableError("root cannot make a user namespace here")
    for path in (*_home().iterdir(), _home()):
        path.chmod(0o500 if path.is_dir() else 0o400)
    history.grow()
    hooks(history, before=ordinary)
    _answers(before=ordinary)
    run("index", code=1, before=ordinary)
    return "search answers"


def damaged_index(quick):
    history, dice, index = History(), random.Random(0), _home() / "index.db"
    history.grow(40)
    run("index")
    rounds = 2 if quick else 25
    for round in range(rounds):
        hooks(history) if round % 5 == 1 else run("brief", "--session", history.logs[0].session)
        pages = index.stat().st_size // _PAGE
        with index.open("r+b") as file:
            for page in dice.sample(range(pages), dice.choice((1, 1, 3, 20))) if round else [0]:
                file.seek(page * _PAGE)
                file.write(dice.choice((dice.randbytes(_PAGE), bytes(_PAGE))))
        if round % 5 == 1:
            hooks(history)
        said = run("search", "zebrafish1", code=(0, 1))
        assert not said.returncode or b"doctor" in said.stderr, said.stderr
        run("doctor", "--fix")
        history.check()
    return f"{rounds} times rebuilt"


def _only_reads(history, quick, **options):
    import apsw

    history.grow()
    hooks(history, **options)
    _answers(**options)
    run("index", code=1, **options)
    # An open connection keeps the next commit in the log.
    held = [apsw.Connection(str(path)) for path in _home().glob("*.db")]
    for connection in held:
        connection.execute("SELECT * FROM sqlite_schema").fetchall()
    run("index")
    _answers(history.turns, **options)
    subprocess.run(["cp", "-r", _home(), left := Path.home() / "left"], check=True)
    for connection in held:
        connection.close()
    shutil.copytree(left, _home(), dirs_exist_ok=True)  # As a writer that is killed leaves it.
    _answers(history.turns, **options)


def _answers(turn=1, **options):
    hits = json.loads(run("search", f"zebrafish{turn}", "--json", **options).stdout)
    assert f"zebrafish{turn}" in hits[0]["snippet"]
    run("show", hits[0]["ref"], **options)
    run("facts", **options)


def _home():
    return Path(os.environ["ROPEWALK_HOME"])


@contextmanager
def _mounted(script):
    """A mount on the store in a namespace of its own: the words to enter it, and its root."""
    user = ["--user"] * bool(os.geteuid())
    command = ["unshare", "--mount", *["--map-root-user"] * len(user), "sh", "-c"]
    command += [f"{script} && echo && read _", _home()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            raise UnavailableError("no mount namespace can be made here")
        entry = ["nsenter", f"--target={holder.pid}", "--mount", "--preserve-credentials", *user]
        yield entry, f"/proc/{holder.pid}/root"
