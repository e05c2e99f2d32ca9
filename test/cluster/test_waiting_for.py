"""A queue or a job that stands still says why, and one that moves says nothing."""

import pytest
from harness import Queue, wait_until


@pytest.fixture
def reasons(queue):
    return lambda job: (queue.view("waiting_for"), queue.job(job, "waiting_for"))


def report(queue, worker, state, error=None):
    queue.call("report_worker", worker, None, None, state, None, error)


def test_the_workers_reports_give_the_reason(queue, reasons):
    assert queue.view("waiting_for") is None
    job = queue.submit(3)
    assert reasons(job) == ("no worker",) * 2
    for worker, state, error, reason in [
        ("a", "stopped", None, "no worker"),
        ("b", "stopped", "bad key", "no worker: the last one stopped after an error: bad key"),
        ("c", "starting", None, "starting"),
        ("d", "outage", "HTTP 503", "outage: HTTP 503"),
        ("e", "throttled", "HTTP 429", "throttled: HTTP 429"),
        ("f", "working", "long ago", None),
    ]:
        report(queue, worker, state, error)
        assert reasons(job) == (reason,) * 2


def test_the_leases_of_a_silent_worker_are_no_sign_of_life(db, queue, reasons):
    job = queue.submit(3)
    queue.sql.rows("SELECT claim('q', 1, worker => 'w')")
    with db.connect() as connection:
        report(Queue(connection), "w", "working")
    assert reasons(job) == (None, None)
    queue.sql.rows("SET lease_claim.fault_reports_aged = 7")
    wait_until(lambda: reasons(job) == ("no worker: the last one fell silent",) * 2)


def test_a_consumer_that_makes_no_reports_counts_as_a_worker(queue, reasons):
    first, second = queue.submit(3), queue.submit(3)
    lease = queue.claim(1)
    assert (reasons(first), reasons(second)) == ((None, None), (None, "other jobs"))
    queue.call("complete", lease.token)
    assert reasons(first) == (None, None)
    report(queue, "w", "stopped")
    assert reasons(first) == ("no worker",) * 2


def test_the_state_of_the_work_gives_the_reason(queue, reasons):
    report(queue, "w", "idle")
    job = queue.submit(1, open=True)
    queue.sql.rows("SELECT pause_job(%s, %s)", job, "no such model\nTraceback")
    assert reasons(job) == (None, "paused: no such model")
    queue.sql.rows("SELECT resume_job(%s), pause('q')", job)
    assert reasons(job) == ("paused queue",) * 2
    queue.call("resume")
    queue.call("fail", queue.claim().token, "later", [1], "1h")
    assert reasons(job) == ("retries",) * 2
    queue.call("cancel", [1])
    queue.enqueue(run_at="2100-01-01")
    assert reasons(job) == ("delayed items", "more rows")
    queue.sql.rows("SELECT close_job(%s)", job)
    assert queue.job(job, "waiting_for") is None


def test_a_workers_error_takes_the_right_to_see_workers(db, queue):
    role = f"submitter_{db.name}"
    queue.sql.rows(f"CREATE ROLE {role} LOGIN")
    queue.call("grant_queue", role, "submit")
    queue.fill(1)
    report(queue, "w", "outage", "a secret")
    assert Queue(db.connect(user=role)).view("waiting_for") == "outage"


@pytest.mark.parametrize("limit", ["max_in_flight", "max_cost_in_flight"])
def test_the_queues_own_limit_is_a_reason(queue, reasons, limit):
    report(queue, "w", "idle")
    queue.call("alter_queue", **{limit: 5})
    queue.fill(2, "'0' AS payload, 2 AS cost")
    first = queue.claim()
    queue.fill(9, "'0' AS payload, 2 AS cost")
    assert queue.view("waiting_for") is None
    job = queue.submit(3)
    while queue.try_claim():
        pass
    assert reasons(job) == ("in-flight limit",) * 2
    queue.call("complete", first.token)
    assert queue.view("waiting_for") is None
