"""Rules that the person lifts or changes, and diagnoses that are withdrawn; and near misses."""
# ruff: noqa: E501

import pytest
from test_facts import current
from test_wordings import across_sessions, lines

LIFTED = """
    Don't touch the legacy/ folder. | You may edit legacy/ now, the freeze is over.
    Never modify the migrations. | Feel free to change the migrations from now on.
    Do not add new dependencies without asking. | You can add dependencies now.
    Never push to main. | Pushing to main is allowed again.
    Don't use mocks in the payment tests. | It's fine to use mocks in the payment tests now.
    The billing module is off limits. | The billing module is no longer off limits.
    Hands off the lockfile. | The lockfile is fair game now.
    Never edit files under vendor/. | I'm lifting the ban on vendor/.
    Don't change the schema. | The schema freeze is over.
    Avoid default exports. | I don't mind default exports any more.
    Never use emojis. | Emojis are OK now.
    Always run the tests with tox. | Forget what I said about tox. Run plain pytest.
    Always write comments in German. | Ignore my earlier instruction about German comments.
    Every function needs a docstring. | The docstring rule no longer applies.
    Always update the changelog. | You don't have to update the changelog anymore.
    Always sign your commits. | You can stop signing commits.
    Ask me before deleting anything. | No need to ask before deleting any more.
    Always squash before merging. | Drop the rule about squashing.
    Never use lodash. | I take back what I said about lodash.
    All pull requests must have a screenshot. | Screenshots are no longer required.
    Always run the linter before committing. | From now on you can skip the linter.
    Leave the CSS alone. | You have my permission to change the CSS.
    Always run make lint. | Don't bother with make lint anymore.
    Don't use pandas. | Go ahead and use pandas from now on.
    Don't touch the tests. | Earlier I told you not to touch the tests, but now you can.
    no emojis | Emojis are fine from now on.
    Keep the timeout at 30 seconds. | Make the timeout 90 seconds, 30 was too short.
    Keep the batch size at 100. | Set the batch size to 500.
    Lines must be under 80 characters. | Lines can be up to 120 characters now.
    Keep the pool size at 5. | 5 is too few, make the pool size 20.
    Always use 4 workers. | Go up to 8 workers, 4 is too slow.
"""
KEPT = """
    Don't touch the legacy/ folder. | You can read legacy/ for reference.
    Don't touch the legacy/ folder. | You may edit legacy/ just this once.
    Don't touch the legacy/ folder. | You may edit legacy/README.md now.
    Don't touch the legacy/ folder. | Can you edit legacy/ now?
    Don't touch the legacy/ folder. | You may edit legacy/ when the freeze is over.
    Don't touch the legacy/ folder. | You may not edit legacy/.
    Don't touch the legacy/ folder. | The legacy/ folder is fine now.
    Don't touch the tests. | The tests are OK now.
    Always run the tests before committing. | You can stop the tests.
    Always run the tests before committing. | We don't need the old tests anymore.
    Always use Postgres for the database. | The database is no longer needed for the demo.
    Always validate the email field. | The email field is optional.
    Never edit vendor/ or legacy/. | You may edit legacy/ now.
    Never push to main. | You can push now.
    Never push to main. | You can push to the feature branch now.
    Never push to main. | Go ahead and push to main.
    Never push to main. | Bob is allowed to push to main.
    Never push to main. | My colleague says you can push to main now.
    Never use emojis. | Emojis are OK in this one message.
    Always run the tests with tox. | Don't forget what I said about tox.
    Always run the tests with tox. | Forget what I said about the logo.
    Always run the tests with tox. | You can run the tests with tox now.
    Always run the tests with tox. | Ignore the tox warnings.
    Always update the changelog. | No need to update the changelog for this fix.
    Always run the linter before committing. | You can skip the linter today.
    Every function needs a docstring. | The docstring rule still applies.
    Don't change the schema. | The schema freeze is not over.
    Never use lodash. | Maybe we should drop the rule about lodash.
    Keep the timeout at 30 seconds. | Make the retry delay 90 seconds.
    Keep the timeout at 30 seconds. | The request took 90 seconds.
    Keep the batch size at 100. | Set the font size to 14.
"""


@pytest.mark.parametrize(("rule", "later"), lines(LIFTED))
def test_a_lifted_or_changed_rule_gives_way_to_what_was_said(tmp_path, rule, later):
    """R13"""
    assert across_sessions(tmp_path, rule, later) == {rule: "superseded", later: "active"}


@pytest.mark.parametrize(("rule", "later"), lines(KEPT))
def test_an_exception_or_other_news_lifts_no_rule(rule, later):
    assert rule in current(f"> {rule}", f"> {later}")


def test_only_the_person_lifts_a_rule_and_can_bring_it_back():
    rule, leave = lines(LIFTED)[0]
    assert current(f"> {rule}", leave) == [rule]
    assert current(f"> {rule}", f"> {leave}", f"> {rule}") == [rule]
    assert current(f"> {leave}") == []


WITHDRAWN = """
    The problem is that Redis evicts the keys. | That theory didn't hold up. Redis never evicted anything; the TTL was set in milliseconds.
    The problem is that Redis evicts the keys. | Redis never evicted anything; the TTL was set in milliseconds.
    The problem is that the worker drops messages. | The worker does not drop messages. The producer sends them twice.
    The build fails because the lockfile is stale. | The lockfile isn't stale. Node was too old.
    The error is caused by an expired certificate. | The certificate is not expired; the hostname is misspelt.
    The job dies because the disk is full. | I checked, and the disk wasn't full at all. The inode table was.
    The issue is that the cron job runs twice. | The logs show that the cron job never ran twice.
    The problem is that the pool leaks connections. | No connections are leaked by the pool. The limit is just 2.
    The test fails because the port is in use. | The port was never in use. The server crashed on start.
    The issue is that the cache is stale. | What I said about the cache was wrong.
    The issue is that the cache is stale. | It was never the cache. It was DNS.
    The root cause is the connection pool. | That turned out to be wrong. The disk was full.
    The root cause is the connection pool. | I take that back. The disk was full.
    The root cause is the connection pool. | My earlier explanation was off: the disk was full.
    The root cause is the connection pool. | That hypothesis is disproved by the trace. The disk was full.
    The root cause is the connection pool. | That was a dead end. The disk was full.
    The root cause is the connection pool. | I jumped to conclusions there. The disk was full.
    The root cause is the connection pool. | The logs contradict my diagnosis. The disk was full.
    The root cause is the connection pool. | Disregard my previous analysis; the disk was full.
    The root cause is the connection pool. | So much for that theory. The disk was full.
    The root cause is the connection pool. | My first guess turned out to be wrong, the disk was full.
    The root cause is the connection pool. | I misread the trace. The disk was full.
    The root cause is the connection pool. | I blamed the pool too early. The disk was full.
    The root cause is the connection pool. | The pool theory doesn't hold. The disk was full.
    The root cause is the connection pool. | > Your diagnosis is wrong, the disk was full.
    The root cause is the connection pool. | That doesn't explain it. The disk was full.
"""
UPHELD = """
    The problem is that Redis evicts the keys. | That theory held up. Redis evicted 400 keys.
    The problem is that Redis evicts the keys. | I raised maxmemory, and Redis doesn't evict keys now.
    The problem is that Redis evicts the keys. | Redis no longer evicts the keys.
    The problem is that Redis evicts the keys. | Redis never logs anything.
    The problem is that Redis evicts the keys. | With the new policy, Redis does not evict keys.
    The problem is that Redis evicts the keys. | Redis should not evict the keys.
    The problem is that Redis evicts the keys. | On staging Redis never evicted anything.
    The problem is that Redis evicts the keys. | If Redis never evicted anything, the count would be 0.
    The problem is that Redis evicts the keys. | > Redis must never evict the keys.
    The problem is that the token is never refreshed. | The token was never refreshed.
    The problem is the token refresh. | The token doesn't refresh.
    The problem is the config loading. | The config is not loading.
    The build fails because the lockfile is stale. | After regenerating it, the lockfile isn't stale.
    The build fails because the lockfile is stale. | The lockfile is not committed.
    The root cause is the connection pool. | Nothing contradicts my diagnosis.
    The root cause is the connection pool. | My diagnosis was not wrong.
    The root cause is the connection pool. | The trace does not contradict that theory.
    The root cause is the connection pool. | The DNS theory didn't hold up.
    The root cause is the connection pool. | My first patch didn't hold up under load.
    The root cause is the connection pool. | I misread the file name.
    The root cause is the connection pool. | Did that theory not hold up?
    The root cause is the connection pool. | That explanation was a bit long.
"""


@pytest.mark.parametrize(("diagnosis", "later"), lines(WITHDRAWN))
def test_a_withdrawn_diagnosis_gives_way_to_what_was_found(diagnosis, later):
    """R12"""
    assert current("> Why does it fail?", diagnosis, "> Sure?", later) == [later.removeprefix("> ")]


@pytest.mark.parametrize(("diagnosis", "later"), lines(UPHELD))
def test_a_repair_or_another_denial_withdraws_no_diagnosis(diagnosis, later):
    assert diagnosis in current("> Why does it fail?", diagnosis, "> Go on.", later)


@pytest.mark.parametrize(
    "text",
    lines("""
    The customer said we should never use cookies, but I disagree
    Our old lead insisted that all queries must be raw SQL. That's nonsense.
    The README says you must always run make clean, which is outdated.
    According to the wiki we must never rebase; ignore that.
    Marketing wants us to always show the banner but I don't agree.
    """),
)
def test_someone_elses_rule_that_the_person_rejects_is_no_fact(text):
    assert current(f"> {text}") == []


def test_the_persons_own_rule_beside_a_disagreement_stays():
    assert current("> I disagree, never use cookies.") == ["I disagree, never use cookies."]
    told = "> The customer said never to log, but I disagree. Always log failures."
    assert current(told) == ["Always log failures."]
