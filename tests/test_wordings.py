"""People word one thing in many ways. Each kind has its wordings, and near misses."""
# ruff: noqa: E501

import json

import pytest
from made_up import Transcript
from test_brief import brief_in, brief_of, section
from test_facts import current, said

import ropewalk
from ropewalk import Archive, facts


def lines(text):
    """A case a line, with its parts between bars."""
    rows = [line.strip().replace("\\n", "\n").split(" | ") for line in text.strip().splitlines()]
    return [row if len(row) > 1 else row[0] for row in rows]


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history"


INSTRUCTIONS = """
    Only change files in src/
    The port is 8081, not 8080
    British spelling in all user-facing text
    that is wrong, it should be port 8081
    port 8081 please
    hands off the lockfile
    Ask me before deleting anything
    Responses have to be under 200ms
    Add the export, and whatever you do leave the schema the way it is
    the staging box is shared so go easy on it
    Python 3.9 is the oldest we support
    can you keep the diffs small?
    New endpoints need a test.
    Check with me before you push.
    Write the commit messages in German
    I'd rather you didn't reformat my code
    Tabs, not spaces.
    Nothing goes into main without a review
    Bitte keine neuen Abhängigkeiten
    Every function needs a docstring.
    run black when you're finished with a file
"""


@pytest.mark.parametrize("text", lines(INSTRUCTIONS))
def test_an_instruction_outlasts_compaction_however_it_is_worded(history, text):
    """R02"""
    log = Transcript(history).prompt("Build the feed.").reply("Ok.").prompt(text).reply("Ok.")
    for number in range(9):
        log.prompt(f"now add widget {number}").reply("Added.")
    assert text in brief_of(log.compact())


@pytest.mark.parametrize(
    "text",
    lines("""
    Why does it have to be so slow?
    The build needs ten minutes on my laptop.
    I only changed one file.
    Only three tests fail now.
    I have to leave in ten minutes.
    It printed 3, not 4
    Add a button that says "Never show this again"
    ask the API for the list of users
    The page should load but it doesn't.
    Check the logs before lunch.
    `ask` - The tool will answer questions about your code, but never edit it.
    --force  Never prompt before overwriting
    i meant for the other repo which we set up last week
    Actually, can you show me the diff
    no, the other file
    """),
)
def test_a_remark_is_no_rule(text):
    assert current("> hello", f"> {text}") == []


REPLACED = """
    We decided to deploy from master. | Change of plan: we deploy from the release branch now.
    Decision: we deploy from master. | Update: we no longer deploy from master, we deploy from release.
    We deploy from master. | Scratch that, deploys go out from release now.
    Let's use Postgres for the database. | Actually, let's use SQLite instead.
    We decided to use Redis for the cache. | We decided to use Memcached for the cache.
    Let's go with REST for the public API. | On second thought, let's go with GraphQL for the public API.
    Always use port 8080. | The port is 8081, not 8080
    We chose Celery for background jobs. | We're dropping Celery in favour of RQ.
    The timeout must be 30 seconds. | Make that 60 seconds for the timeout.
    We use Jest for testing. | We've moved from Jest to Vitest.
    We decided to host on Heroku. | We changed our minds: we host on Fly now.
    Use Flask for the API. | Forget Flask, we're going with FastAPI.
    We deploy from master. | We don't deploy from master anymore. Deploy from release.
    Let's use Redux for state. | Let's use Zustand instead.
    We decided to store uploads in S3. | New decision: uploads are stored in GCS.
    Always indent with 4 spaces. | From now on indent with 2 spaces.
    We chose MongoDB because the schema is flexible. | We replaced MongoDB with Postgres.
    Deploy from master. | Deploy from release, not from master.
    The API listens on port 8080. | The API now listens on port 9090.
    We decided to use JWT for auth. | We decided against JWT; we'll use session cookies.
    We release on Fridays. | Correction: we release on Tuesdays.
    Always run tests with pytest. | Always run tests with unittest.
    Let's use yarn. | Let's switch to pnpm.
    We decided to cache for 5 minutes. | We decided to cache for 1 hour.
    Deploy from master. | New rule: deploy from release.
    We deploy from the master branch. | As of today we deploy from the release branch.
    Sessions are stored in Redis. | Sessions now go in Postgres, not Redis.
    Never use mocks. | Actually, you can use mocks now.
    We decided to use Kafka for events. | We are switching from Kafka to NATS because it is simpler.
"""
BOTH_HOLD = """
    Always run tests with pytest. | Always run tests with coverage.
    Always test on Linux. | Always test on Windows.
    Always log to stderr. | Always log in JSON.
    We deploy from master. | We deploy on Fridays.
    Let's use Postgres for the database. | Actually, let's use Redis for the cache.
    We deploy the API from master. | We deploy the docs from gh-pages.
    Always write commits in English. | Always write comments in English.
    Use Postgres for production. | Use SQLite instead of Postgres for tests.
    Always validate input with zod. | Always validate input on the server.
    We decided to use Redis for the cache. | Update: we use Sentry for errors now.
    Always use type hints. | Always use f-strings.
    The timeout must be 30 seconds. | The cache lifetime must be 60 seconds.
    Never use npm. | Use pnpm instead of yarn.
    We chose Celery for background jobs. | We decided to run Celery with four workers.
    Use React for the admin. | Actually, use Vue for the landing page.
    Use Redis for caching. | Don't use Redis for sessions.
    We decided to use 2 workers. | We decided to use 3 retries.
    Always test on Python 3.9. | Always test on Python 3.12.
    Let's use Postgres for the database. | Let's use tabs instead.
    Always build with --release. | Always build with --locked.
"""


def across_sessions(history, first, second):
    Transcript(history).prompt(first).reply("Ok.")
    Transcript(history, start=1.79e9 + 9000).prompt(second).reply("Ok.")
    archive = Archive()
    archive.index(history)
    return {fact.text: fact.status for fact in facts.facts(archive.store, history=True)}


@pytest.mark.parametrize(("old", "new"), lines(REPLACED))
def test_a_change_of_mind_supersedes(history, old, new):
    """R13"""
    found = across_sessions(history, old, new)
    assert found.pop(old) == "superseded" and set(found.values()) == {"active"}
    assert old not in brief_in("/shop", history)


@pytest.mark.parametrize(("one", "other"), lines(BOTH_HOLD))
def test_what_can_also_hold_supersedes_nothing(history, one, other):
    assert across_sessions(history, one, other) == {one: "active", other: "active"}


REFUTED = """
    The problem is the Redis cache returning stale entries. | Actually the cache works correctly; the real cause was an off-by-one in the parser.
    The root cause is that the cache is broken. | The cache is fine; the bug was in my parser.
    The bug is in the retry logic. | Turns out the retry logic is innocent. The config had a typo.
    The tests fail because the database is down. | I was wrong about the database. The fixture never ran.
    The crash is caused by a race in the scheduler. | It wasn't the scheduler after all: the buffer was too small.
    The issue is a missing index on orders. | I ruled out the index; the slowdown comes from an N+1 query.
    The root cause is the DNS resolver. | There is nothing wrong with the resolver. The certificate expired.
    The error is caused by the proxy. | The proxy has nothing to do with it, the token had expired.
    The build fails because the lockfile is stale. | The lockfile is not the problem. Node was too old.
    The bug is in the tokenizer. | Correction: the bug is in the renderer, not the tokenizer.
    The problem is the cache. | > No, the cache is fine. Look at the parser.
    The problem is a deadlock in the database. | There is no deadlock. The query is just slow.
    The failure is due to a network timeout. | The network turned out to be fine.
    The root cause is the cache. | On closer inspection the cache is fine.
    The root cause is clock skew. | Clock skew was a red herring.
    The failure is caused by the migration. | I checked and the migration is correct, so the fault lies elsewhere.
"""
# These do not name what they acquit, so they can only mean the same session.
RETRACTED = """
    The problem is the connection pool. | My earlier diagnosis was wrong. The disk was full.
    The cause is a memory leak in the worker. | The worker doesn't leak. The real problem is the log buffer.
"""
STANDING = """
    The root cause was a stale cache. | I fixed it, and the cache works correctly now.
    The problem is a deadlock in the pool. | There is no deadlock any more.
    The root cause is a missing index on orders. | There is no index on orders.
    The problem is the cache. | > Make sure the cache is working.
    The problem is the cache. | The cache is barely working.
    The bug was in the parser. | The lexer is fine.
    The crash is caused by a race in the scheduler. | After the fix the scheduler is fine.
    The problem is the connection pool. | Is the connection pool fine?
    The bug was in the date parser. | The real cause of the login failure was an expired key.
    The tests fail because the database is down. | The other tests are fine.
    The root cause is the DNS resolver. | Maybe the resolver is fine.
    The error is caused by the proxy. | I was wrong about the file name.
    The root cause was a missing index. | Added the index. Everything is fine.
"""


@pytest.mark.parametrize(
    ("guess", "truth", "apart"),
    [(*case, 0) for case in lines(REFUTED) + lines(RETRACTED)]
    + [(*case, 9000) for case in lines(REFUTED)],
)
def test_a_refuted_diagnosis_goes(history, guess, truth, apart):
    """R12"""
    log = Transcript(history).prompt("Why does it fail?").reply(guess)
    later = Transcript(history, start=1.79e9 + apart) if apart else log
    later.prompt(truth[2:]) if truth[0] == ">" else later.prompt("Look again.").reply(truth)
    assert guess not in brief_of(later) + brief_in("/shop", history)
    assert guess not in [fact.text for fact in facts.facts(Archive().store)]


@pytest.mark.parametrize(("diagnosis", "later"), lines(STANDING))
def test_a_diagnosis_that_was_not_refuted_stays(diagnosis, later):
    assert diagnosis in current("> Why does it fail?", diagnosis, "> Go on.", later)


KINDS = """
    decision | > We decided to use Postgres instead of MySQL because of JSONB.
    decision | > We decided to switch to SQLite for storage instead of PostgreSQL.
    decision | > We've settled on Tailwind rather than plain CSS.
    decision | > We are switching from REST to gRPC because of latency.
    decision | We're moving to pnpm since installs are faster.
    decision | > After some discussion the team picked Kafka for the event bus.
    decision | I went for a token bucket because it allows bursts.
    decision | > We're going to use Terraform for the infrastructure.
    decision | The plan is to keep the monolith until the traffic doubles.
    decision | > We will store money as integer cents because floats round.
    decision | > We decided not to support Internet Explorer.
    decision | I'm using argon2 rather than bcrypt because it resists GPUs.
    architecture | The architecture has three layers: handlers, services and repositories.
    architecture | The system is made up of a gateway, two workers and a queue.
    architecture | > The app is a monorepo with a React frontend and a Go backend.
    architecture | The backend is written in Rust and runs on Kubernetes.
    architecture | All requests go through the gateway before they reach a service.
    architecture | The code is organised into feature modules, each with its own router.
    relationship | The API gateway calls the auth service, which depends on Postgres.
    relationship | The order service publishes events to the billing queue.
    relationship | `CartView` inherits from `BaseView`.
    pattern | We use the repository pattern for all data access.
    error_solution | Fixed the timeout by raising the pool size to 20.
    architecture | The application follows a layered architecture.
    relationship | The frontend communicates with the backend over WebSockets.
    constraint | > Responses have to be under 200ms
    constraint | > Ask me before deleting anything
    constraint | > Only change files in src/
    constraint | > The port is 8081, not 8080
"""


@pytest.mark.parametrize(("kind", "turn"), lines(KINDS))
def test_a_plain_statement_has_its_kind(kind, turn):
    (fact,) = facts.extract(said("> hello", turn))
    assert (fact.kind, fact.text) == (kind, turn.removeprefix("> "))
    assert fact.importance in ("critical", "high")


NO_FACTS = r"""
    > Are we switching from REST to gRPC?
    I'm moving to the next file.
    We're going to need more information.
    > Split the app into three layers.
    The test run has three failures.
    I'm using grep to find the callers.
    > Compare the archive writer with pkg/store/writer.go and explain the differences, because I need to know which one always fails when the disk is full, so that we can drop it.
    > Fix the linting issues:\n[lint:fmt] These files need to be formatted:\n[lint:fmt] client.go\n[lint:fmt] ERROR task failed because 2 files must be changed
    > Review this branch for bugs. Only report problems that would break production, since the default config silently ignores errors.
    > $ tool --help\nUsage: tool [options]\n  -n, --dry-run   Do not write any file\n  -q              Never print progress
    > 2026-03-01 10:00:01 WARN pool: connections must be closed\n2026-03-01 10:00:02 ERROR job failed because the pool is empty
    > npm WARN deprecated left-pad: do not use this package
    > ❯ make lint\nmake: lint failed because the linter is missing, so nothing was checked by default
    > Write a script that always prints the date.
    > Investigate why the import fails when the file is empty, because it should return nothing instead of crashing.
"""


@pytest.mark.parametrize("turn", lines(NO_FACTS))
def test_tasks_logs_and_help_text_are_no_facts(turn):
    assert current("> hello", turn) == []


@pytest.mark.parametrize(
    "text",
    lines("""
    never edit files under vendor/
    continue
    carry on where you stopped
    no, use port 8081
    go on please
    alright, keep at it
    Only change files in src/
    Thanks! Also, don't touch the migrations.
    please finish it
    yes, go ahead
    The port is 8081, not 8080
    Sounds good to me, proceed.
    """),
)
def test_a_rule_or_a_nudge_is_not_the_open_request(history, text):
    """R01"""
    log = Transcript(history).prompt("add a login page").reply("It is in place.")
    brief = brief_of(log.prompt("now add logout").reply("Starting.").prompt(text).compact())
    assert "now add logout" in section(brief, "Open request") and text in brief
    assert "login" not in brief


@pytest.mark.parametrize(
    "text",
    lines("""
    continue with the signup form
    Add a footer. Never use inline styles.
    actually, add a password reset page instead
    no, fix the header first
    fix the tests
    why is it slow?
    Add a footer but don't touch the header
    Make sure you add a signup page
    undo that
    """),
)
def test_a_new_task_is_the_open_request(history, text):
    log = Transcript(history).prompt("now add logout").reply("It is in place.")
    asked = section(brief_of(log.prompt(text).compact()), "Open request")
    assert text in asked and "logout" not in asked


def ran(history, error, failed, steps, passed):
    log = Transcript(history).prompt("Run it.").call("Bash", error, True, command=failed)
    for step in steps.split("; "):
        if step == "edit":
            log.call("Edit", file_path="/shop/app.py", old_string="a", new_string="b")
        elif step != "-":
            log.call("Bash", "ok", command=step)
    log.call("Bash", "ok", command=passed)
    archive = Archive()
    archive.index(history)
    return [fix.fix for fix in facts.fixes(archive.store, error)]


FIXED = """
    KeyError: 'user_id' | pytest tests/test_k.py | edit | pytest | app.py
    fatal error: openssl/ssl.h: No such file or directory | make | apt install libssl-dev | make | libssl-dev
    ValueError: bad date in header | python -m pytest tests/test_a.py::test_b -x | edit | pytest -q | app.py
    Error: connect ECONNREFUSED 127.0.0.1:5432 | npm test | ./setup0.sh | npm test | setup0.sh
    error: DATABASE_URL is not set | make run | export DATABASE_URL=x | make run | export DATABASE_URL
    FileNotFoundError: [Errno 2] No such file or directory: '.env' | python app.py | cp .env.example .env | python app.py | cp .env
    bash: jq: command not found | ./report.sh | brew install jq | ./report.sh | brew
    Error: Cannot find module 'express' | node server.js | npm i express | node server.js | npm i
    bash: ./deploy.sh: Permission denied | ./deploy.sh | chmod +x deploy.sh | ./deploy.sh | chmod
    sqlite3.OperationalError: database is locked | pytest | ls; rm app.db-journal | pytest | rm app
    TypeError: total is not a function | npx jest cart.test.js | edit | npx jest | app.py
    error: linker `cc` not found | cargo build | sudo apt-get install -y gcc | cargo build --release | gcc
    Error: listen EADDRINUSE: address already in use :::3000 | npm start | fuser -k 3000/tcp | npm start | fuser
    NameError: name 'slugify' is not defined | pytest | edit | pytest tests/ | app.py
    redis.exceptions.ConnectionError: Connection refused | pytest -x | docker run -d redis | pytest -x | docker run
"""
NOT_FIXED = """
    KeyError: 'user_id' | pytest tests/test_k.py | edit | pytest tests/test_other.py
    KeyError: 'user_id' | pytest | edit | ruff check
    KeyError: 'user_id' | python app.py | edit | python other.py
    OSError: the socket hung up | make | ls; git status; cat Makefile | make
    KeyError: 'user_id' | pytest tests/test_k.py | edit | pytest --version
    KeyError: 'user_id' | make test | edit | make clean
"""


@pytest.mark.parametrize(("error", "failed", "steps", "passed", "told"), lines(FIXED))
def test_a_clear_fix_is_found(history, error, failed, steps, passed, told):
    (fix,) = ran(history, error, failed, steps, passed)
    assert told in fix


@pytest.mark.parametrize(("error", "failed", "steps", "passed"), lines(NOT_FIXED))
def test_another_success_is_no_fix(history, error, failed, steps, passed):
    assert ran(history, error, failed, steps, passed) == []


@pytest.mark.parametrize(
    ("decision", "before", "budget"),
    [
        ("We decided to use Redis because it has TTLs.", 0, 500),
        ("We decided to use Redis because it has TTLs.", 0, 1500),
        ("I chose Postgres over MySQL for its JSON support.", 30, 500),
        ("Decision: store money as integer cents.", 60, 600),
        ("We are switching from REST to gRPC because of latency.", 20, 1000),
        ("Let's go with JWT for authentication.", 60, 800),
    ],
)
def test_a_chats_digest_keeps_a_decision_and_no_repeats(decision, before, budget):
    chat, messages = "Some chat about things. ", [{"role": "user", "content": "Plan the shop."}]
    for turn in range(30):
        text = f"{chat * before}{decision if turn == 3 else f'Step {turn}.'} {chat * (60 - before)}"
        messages += [{"role": "assistant", "content": text}, {"role": "user", "content": "Go on."}]
    sent = ropewalk.compress(messages, budget=budget)
    (digest,) = (text for text in map(json.dumps, sent) if "excerpts" in text)
    assert decision in digest and chat * 3 not in digest


@pytest.mark.parametrize("paste", ["{}", "I found this:\n{}\nWhat now?", "```\n{}```"])
@pytest.mark.parametrize(
    "command",
    [
        ("search", "vendor"),
        ("search", "Redis", "--json"),
        ("facts",),
        ("facts", "--json"),
        ("show", "first"),
        ("export", "first"),
        ("sessions",),
    ],
)
def test_pasted_output_is_no_new_fact(history, cli, command, paste):
    """R30"""
    log = Transcript(history, "first").prompt("Never edit vendor/.")
    log.reply("We decided to use Redis because it has TTLs.")
    archive = Archive()
    archive.index(history)
    before = sorted((fact.text, fact.sources) for fact in facts.facts(archive.store))
    printed = cli(*command)
    text = json.dumps(printed) if "--json" in command else printed.stdout
    Transcript(history, start=1.79e9 + 9000).prompt(paste.format(text))
    archive.index(history)
    assert sorted((fact.text, fact.sources) for fact in facts.facts(archive.store)) == before


@pytest.mark.parametrize(
    ("rule", "task"),
    lines("""
    We deploy to production. | now deploy to staging
    We deploy to production. | deploy to staging now
    Always run tests with pytest. | ok now run the tests with coverage
    Always run tests with pytest. | Always run new tests with coverage.
    """),
)
def test_the_next_task_is_no_change_of_mind(rule, task):
    assert rule in current(f"> {rule}", f"> {task}")


def test_an_agents_note_gives_way_to_the_person():
    store = Archive().store
    theirs = facts.remember(store, "We use Postgres for the orders.", project="shop")
    facts.remember(store, "We use MySQL for the orders.", project="shop", speaker="agent")
    assert [fact.id for fact in facts.facts(store, "shop")] == [theirs.id]


def test_an_agents_note_does_not_revive_what_the_person_replaced():
    store, old = Archive().store, "We use MySQL for the orders."
    facts.remember(store, old, project="shop", speaker="agent")
    theirs = facts.remember(store, "We use Postgres for the orders.", project="shop")
    facts.remember(store, old, project="shop", speaker="agent")
    assert [fact.id for fact in facts.facts(store, "shop")] == [theirs.id]


def test_only_the_persons_bare_instead_means_the_last_choice():
    choice = "Let's use Tailwind for styling."
    assert choice not in current(f"> {choice}", "> Let's use Bulma instead.")
    assert choice in current(f"> {choice}", "I'll use ripgrep instead.")


def test_that_something_is_fine_is_no_fact_by_itself(history):
    Transcript(history).prompt("Check it.").reply("The lexer is fine.")
    archive = Archive()
    archive.index(history)
    assert facts.facts(archive.store) == facts.matching(archive.store, "lexer") == []


def test_the_task_outlasts_any_number_of_rules(history):
    """R01"""
    log = Transcript(history).prompt("now add logout")
    for number in range(12):
        log.reply("Understood.").prompt(f"never edit part{number}/")
    assert "now add logout" in section(brief_of(log), "Open request")


def test_a_rule_does_not_reopen_a_finished_task(history):
    """R01"""
    log = Transcript(history).prompt("add a login page").reply("Done.").prompt("never edit vendor/")
    assert "Open request" not in brief_of(log)


@pytest.mark.parametrize(
    "text",
    ["please push to the PR", "commit changes", "why is it slow?", "I think it is the cache"],
)
def test_a_chore_a_question_or_a_guess_is_not_quoted_later(history, text):
    log = Transcript(history).prompt(text).reply("Ok.").prompt("Add refunds.")
    assert text not in brief_of(log)


def test_a_limit_said_in_mid_task_is_not_the_open_request(history):
    """R01"""
    queued = {"type": "queued_command", "prompt": "no need to check the docs folder"}
    log = Transcript(history).prompt("Simplify the repo.").record("attachment", attachment=queued)
    assert "Simplify the repo." in section(brief_of(log), "Open request")


def test_remarks_that_do_not_fit_are_counted(history):
    log = Transcript(history)
    for number in range(90):
        log.prompt(f"the staging box number {number} is shared so go easy on it").reply("Ok.")
    text = brief_of(log.prompt("Add refunds."))
    assert "number 89 " in text and "number 0 " not in text and "Left out: instructions (" in text
