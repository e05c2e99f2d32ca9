"""Stages feed each other, end in turn, and do not take a cancelled stage for a finished one."""

import os
import signal

import pytest
from harness import Queue, frozen_at, in_background, raises_sqlstate, wait_until
from harness.concurrency import is_stopped

BY_ADD = "SELECT add(job_id('{0}', 'stage'), key, input || output) FROM results"
BY_APPEND = """SELECT append(job_id('{0}', 'stage'),
    'SELECT key, input || output AS input FROM results')"""
BY_COMPUTED_APPEND = """SELECT append(job_id('{0}', 'stage'),
    format('SELECT key, input || output AS input FROM results WHERE key = %s', key)) FROM results"""


class Stage(Queue):
    """A queue with one job, whose output for every row is the queue's name."""

    def begin(self, rows, sink, **options):
        self.create(max_attempts=1)
        self.id = self.submit(rows, sink=sink, name="stage", output_type="text", **options)
        return self

    def after(self, *stages):
        self.sql.rows("SELECT close_after(%s, %s)", self.id, [stage.id for stage in stages])
        return self

    def deliver(self, lease):
        self.call("deliver_text", lease.token, lease.ids, [self.name] * len(lease.ids))

    def work(self, items=1000):
        self.deliver(self.claim(items))

    def steer(self, function):
        self.sql.rows(f"SELECT {function}(%s)", self.id)

    def show(self, columns="state"):
        return self.job(self.id, columns)

    def reach(self, state):
        """Nobody calls maintain(), so it is the background that gets it there."""
        wait_until(lambda: self.show() == state, what=f"{self.name} to be {state}")


def pipeline(sql, feed=BY_ADD):
    sql.rows("CREATE TABLE out (key int, output text)")
    Queue(sql, "a").create(max_attempts=1)  # a commit deals with the oldest queue first
    c = Stage(sql, "c").begin(0, "INSERT INTO out SELECT key, input FROM results", open=True)
    b = Stage(sql, "b").begin(0, feed.format("c"), open=True)
    a = Stage(sql, "a").begin(3, feed.format("b"))
    return a, b.after(a), c.after(b)


def settle(*stages):
    """It skips a job that the background worker is busy with, so poll for what it brings about."""
    for stage in stages:
        stage.call("maintain")


def assert_all_through(sql, *stages):
    assert sql.rows("TABLE out ORDER BY 1") == [(n, f"row {n}ab") for n in (1, 2, 3)]
    for stage in stages:
        assert stage.show("state, total, open") == ("done", 3, False)
        stage.assert_sound()


@pytest.mark.parametrize("feed", [BY_ADD, BY_APPEND, BY_COMPUTED_APPEND])
def test_stages_end_in_turn(sql, feed):
    a, b, c = pipeline(sql, feed)
    assert [s.show("upstream") for s in (a, b, c)] == [None, [a.id], [b.id]]
    a.work(2)
    b.work()
    c.work()
    settle(a, b, c)
    assert b.show("state, open, waiting_for") == ("running", True, f"upstream job {a.id}")
    assert c.show("state, open, waiting_for") == ("running", True, f"upstream job {b.id}")
    a.work()
    settle(a, b, c)
    wait_until(lambda: not b.show("open"))
    assert c.show("open")
    b.work()
    c.work()
    c.reach("done")
    assert_all_through(sql, a, b, c)


def test_the_next_stage_gets_its_rows_in_the_sinks_own_commit(sql):
    a, b, _ = pipeline(sql, BY_APPEND)
    lease = a.claim(3)
    with sql.transaction(force_rollback=True):
        a.deliver(lease)
        assert b.show("total") == 3
    assert b.show("total") == 0
    with raises_sqlstate("42P01", "results"):
        sql.rows("SELECT append(%s, 'SELECT key, input FROM results')", b.id)
    with raises_sqlstate("42703", "outptu"):
        a.submit(1, sink="SELECT append(1, 'SELECT key, outptu AS input FROM results')")


def test_a_job_waits_for_all_its_upstream_jobs(sql):
    a, b = (Stage(sql, name).begin(1, "SELECT") for name in "ab")
    a.work()
    settle(a)
    c = Stage(sql, "c").begin(0, None, open=True)
    with sql.transaction():  # a has finished, so c would close on that link alone
        c.after(a).after(b, a)
    a.call("purge_jobs")
    settle(b, c)
    assert c.show("open, upstream, waiting_for") == (True, [a.id, b.id], f"upstream job {b.id}")
    b.work()
    c.reach("done")
    c.after(b)
    Stage(sql, "late").begin(0, None, open=True).after(c).reach("done")


def test_bad_links_are_refused(sql):
    a, b, c = pipeline(sql)
    for job, upstream, code, text in [
        (b.id, [b.id], "22023", "wait for itself"),
        (b.id, [c.id], "22023", "wait for itself"),
        (b.id, [], "22023", "at least one"),
        (b.id, [None], "22023", "null"),
        (b.id, None, "22023", "null"),
        (b.id, [99], "42704", "job 99"),
        (99, [a.id], "42704", "job 99"),
        (a.id, [c.id], "55000", "closed"),
    ]:
        with raises_sqlstate(code, text):
            sql.rows("SELECT close_after(%s, %s::bigint[])", job, upstream)
    with raises_sqlstate("42704", 'no job "other"'):
        a.call("job_id", "other")
    with raises_sqlstate("42704", "does not exist"):
        sql.rows("SELECT job_id('other', 'stage')")
    assert b.show("upstream") == [a.id]


def test_two_transactions_cannot_each_make_half_of_a_cycle(db, sql):
    a, b = (Stage(sql, name).begin(0, None, open=True) for name in "ab")
    other = db.connect()
    with sql.transaction():
        a.after(b)
        second = in_background(lambda: other.rows("SELECT close_after(%s, %s)", b.id, [a.id]))
        wait_until(lambda: sql.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    with raises_sqlstate("22023", "wait for itself"):
        second.result(60)


def test_a_job_stays_open_while_the_last_delivery_to_it_is_committing(db, sql):
    a, b, c = pipeline(sql)
    slow = Stage(db.connect(), "a")
    lease = slow.claim(3)
    pid = slow.sql.info.backend_pid
    with frozen_at("after_commit_record", slow.sql, lambda: slow.deliver(lease)):
        # It stops before each queue. Between the two, a has finished and b has no rows yet.
        os.kill(pid, signal.SIGCONT)
        wait_until(lambda: a.show() == "done" and is_stopped(pid))
        settle(a, b)
        assert a.show("finished_at") and b.show("open, total") == (True, 0)
    b.work()
    c.work()
    c.reach("done")
    assert_all_through(sql, a, b, c)


@pytest.mark.parametrize("end", ["cancel", "cancel and purge", "drop_queue", "reset_queue"])
def test_a_stage_that_did_not_finish_pauses_the_next(sql, end):
    a, b, c = pipeline(sql)
    a.work(2)
    with sql.transaction():
        a.steer("cancel_job") if "cancel" in end else a.call(end)
    if "purge" in end:
        wait_until(lambda: a.call("purge_jobs"))
    b.reach("paused")
    how = "cancelled" if "cancel" in end else "dropped"
    assert b.show("error").startswith(f"upstream job {a.id} was {how}, so rows may be missing")
    assert c.show("state, waiting_for") == ("running", f"upstream job {b.id}: job {b.id} is paused")

    # Resumed, it works off what it has, and still does not close by itself.
    b.steer("resume_job")
    b.work()
    c.work()
    settle(b, c)
    assert b.show("state, waiting_for") == ("running", f"upstream job {a.id}: job {a.id} was {how}")
    assert c.show("waiting_for") == f"upstream job {b.id}: job {a.id} was {how}"

    again = Stage(sql, "again").begin(0, None)
    assert b.after(again).show("upstream") == [again.id]
    settle(again, b, b, c)
    c.reach("done")


def test_a_redrive_opens_the_later_stages_again(sql):
    a, b, c = pipeline(sql)
    lease = a.claim(1)
    a.call("fail", lease.token, "bad", lease.ids)
    for stage in (a, b, c):
        stage.work()
        settle(stage, stage)
    c.reach("done")
    assert [s.show() for s in (a, b, c)] == ["done_with_errors", "done", "done"]
    with sql.transaction(force_rollback=True):
        a.call("redrive")
    assert not c.show("open")

    a.call("redrive")
    settle(a, b, c)
    assert [s.show("state, open") for s in (b, c)] == [("running", True)] * 2
    for stage in (a, b, c):
        stage.assert_sound()
        stage.work()
        settle(stage, stage)
    c.reach("done")
    assert_all_through(sql, a, b, c)


def test_a_stage_that_follows_a_table_closes_with_every_row_and_stays_closed(sql):
    sql.rows("CREATE TABLE middle (id int PRIMARY KEY, body text); CREATE TABLE out (key int)")
    a = Stage(sql, "a").begin(3, "INSERT INTO middle SELECT key, output FROM results")
    b = Stage(sql, "b").create()
    b.id = b.call(
        "submit_table", "middle", "body", "INSERT INTO out SELECT key FROM results", follow=True
    )
    b.after(a)
    lease = a.claim(1)
    a.call("fail", lease.token, "bad", lease.ids)
    a.work()
    settle(a, b)
    b.work()
    b.reach("done")
    assert sql.column("SELECT key FROM out ORDER BY 1") == [2, 3]
    a.call("redrive")
    assert b.show() == "done"


@pytest.mark.parametrize(
    "load",
    [
        "submit_range('b', table_source('docs', 'body'), name => 'n', max_rows => 2)",
        "submit_range('b', table_source('docs', 'body'), name => 'n', max_rows => 2, open => true)",
        "submit_table_range('b', 'docs', 'body', name => 'n', max_rows => 2)",
        "submit_table_range('b', 'docs', 'body', name => 'n', max_rows => 2, follow => true)",
    ],
)
def test_a_stage_that_is_loading_in_ranges_closes_with_all_its_rows(sql, load):
    sql.rows("""CREATE TABLE docs (id int PRIMARY KEY, body text);
        INSERT INTO docs SELECT generate_series(1, 6), ''""")
    a, b = Stage(sql, "a").begin(0, None), Stage(sql, "b").create()
    b.id = sql.value(f"SELECT job FROM {load}")
    b.after(a)
    settle(a, b)
    while sql.value(f"SELECT more FROM {load}"):
        settle(b)
    wait_until(lambda: not b.show("open"))
    assert b.show("total") == 6


def test_a_link_lets_the_upstream_workers_add_rows_and_nothing_more(db, sql):
    a, b, c = pipeline(sql)
    role = f"{db.name}_worker"
    sql.rows(f"CREATE ROLE {role} LOGIN")
    a.call("grant_queue", role, "work")
    worker = Stage(db.connect(user=role), "a")
    worker.work(1)
    assert b.show("total") == 1
    for call in (
        f"add({b.id}, 1, 'x'::text)",
        "job_id('b', 'stage')",
        f"close_after({a.id}, '{{1}}')",
    ):
        with raises_sqlstate("42501"):
            worker.sql.rows(f"SELECT {call}")
    for call in (f"add({c.id}, 1, 'x'::text)", f"close_job({b.id})"):
        sql.rows("SELECT alter_job(%s, sink => %s)", a.id, f"SELECT {call}")
        with raises_sqlstate("42501"):
            worker.work(1)


def test_links_survive_a_crash_and_a_dump(start):
    cluster, db = start()
    a, b, c = pipeline(db.connect())
    ids = [stage.id for stage in (a, b, c)]

    def stages_in(database):
        sql = database.connect()
        stages = [Stage(sql, name) for name in "abc"]
        for stage, job in zip(stages, ids, strict=True):
            stage.id = job
        return stages

    # Stage b cannot close before the crash, though a's finish is recorded.
    with db.connect() as holder, holder.transaction(force_rollback=True):
        holder.rows("SELECT add(%s, 9, 'never'::text)", b.id)
        a.work()
        wait_until(lambda: settle(a, b) or a.show("finished_at"))
        assert b.show("open")
        dump = db.run("pg_dump")
        cluster.crash_and_restart()
        holder.close()
    restored = cluster.create_database("restored", extension=False)
    restored.psql(dump)

    for database in (db, restored):
        a, b, c = stages_in(database)
        wait_until(lambda b=b: not b.show("open"))
        b.work()
        c.work()
        c.reach("done")
        assert_all_through(a.sql, a, b, c)
