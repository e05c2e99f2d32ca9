"""Following a table beside other sessions, and through crashes, dumps and failover."""

import shlex
import sys
from contextlib import closing

import pytest
from harness import Queue, in_background, raises_sqlstate, wait_until
from harness.worker import Worker

SCHEMA = """
CREATE TABLE docs (id integer PRIMARY KEY, body text);
CREATE TABLE copies (id integer, body text);
SELECT create_queue('q');
"""
HAS_COUNTED = "SELECT count(*) FROM pg_stat_activity WHERE query ~ '^SELECT CASE.*backfill'"
FORGET = "DELETE FROM copies USING results WHERE id = key"
SINK = f"{FORGET}; INSERT INTO copies SELECT key, output FROM results"


def prepare(db, rows):
    db.psql(f"{SCHEMA} INSERT INTO docs SELECT n, 'old' FROM generate_series(1, {rows}) AS n")
    return Queue(db.connect())


def follow(queue, **options):
    options |= {"output_type": "text", "follow": True, "on_delete": FORGET}
    return queue.call("submit_table", "docs", "body", SINK, **options)


def take(queue, items=10_000):
    """Returns the arguments that deliver each input as its own output, or None."""
    rows = queue.sql.rows("SELECT lease, ids, data FROM claim_batch('q', %s, ttl => '1h')", items)
    return rows[0] if rows else None


def work(queue):
    while lease := take(queue):
        queue.call("deliver", *lease)


def assert_converges(queue):
    wait_until(lambda: work(queue) or queue.sql.value("SELECT bool_and(caught_up) FROM jobs"))
    rows = "SELECT id, body FROM {} ORDER BY id"
    assert queue.sql.rows(rows.format("copies")) == queue.sql.rows(rows.format("docs"))
    queue.assert_sound()


def triggers(sql):
    return sql.value("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'docs'::regclass")


def is_blocked(sql, other):
    return sql.value("SELECT pg_blocking_pids(%s) <> '{}'", other.info.backend_pid)


def test_a_submit_misses_no_write_that_its_snapshot_predates(db, sql):
    queue, writer = prepare(db, 1), db.connect()
    queue.sql.rows("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM docs")
    writer.rows("BEGIN; INSERT INTO docs VALUES (2, 'before the triggers')")
    submitting = in_background(lambda: follow(queue))
    wait_until(lambda: is_blocked(sql, queue.sql))
    writer.rows("COMMIT")
    submitting.result()
    queue.sql.rows("COMMIT")
    assert_converges(queue)


def test_an_edit_that_commits_after_the_fetch_is_not_merged_into_it(db):
    queue, slow = prepare(db, 2), db.connect()
    follow(queue)
    slow.rows("BEGIN; UPDATE docs SET body = 'late' WHERE id = 1")
    queue.sql.rows("UPDATE docs SET body = 'prompt' WHERE id = 2")
    lease = take(queue)
    slow.rows("COMMIT")
    assert take(queue) is None
    queue.call("deliver", *lease)
    assert_converges(queue)


def test_a_transaction_s_own_edit_is_not_merged_into_another_s_fetch(db):
    queue, slow = prepare(db, 1), Queue(db.connect())
    follow(queue)
    slow.sql.rows("BEGIN; UPDATE docs SET body = 'late'")
    lease = take(queue)
    assert take(slow) is None
    slow.sql.rows("COMMIT")
    queue.call("deliver", *lease)
    assert_converges(queue)


def test_an_old_snapshot_cannot_write_beside_results_that_it_cannot_see(db):
    queue, old = prepare(db, 1), Queue(db.connect())
    follow(queue)
    lease = take(queue)
    queue.sql.rows("UPDATE docs SET body = 'new'")
    old.sql.rows("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM docs")
    queue.call("deliver", *lease)
    with raises_sqlstate("40001", "newer than this transaction"):
        take(old)
    old.sql.rows("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ")
    work(old)
    old.sql.rows("COMMIT")
    assert_converges(queue)


def test_a_backfill_is_loaded_after_the_submit_and_even_after_a_close(db):
    queue = prepare(db, 25_000)
    with queue.sql.transaction():
        job = follow(queue)
        queue.call("pause")
        queue.sql.rows("SELECT close_job(%s)", job)
        assert queue.job(job, "total, caught_up") == (10_000, False)
    queue.call("resume")
    assert_converges(queue)
    wait_until(lambda: triggers(queue.sql) == 0)
    assert queue.job(job, "state, total") == ("done", 25_000)


def test_a_worker_that_runs_until_empty_waits_for_the_backfill(start):
    _, db = start(lc_background_worker="off")
    queue = prepare(db, 10_001)
    job = follow(queue)
    program = "from lease_claim_worker import serve; serve(lambda batch: batch.inputs)"
    options = ("--exec", shlex.join([sys.executable, "-c", program]), "--device=cpu")
    with closing(Worker("q", *options, "--until-empty", env=db.environment())) as worker:
        wait_until(lambda: queue.job(job, "waiting_for") == "backfill")
        wait_until(lambda: queue.sql.value(HAS_COUNTED))
        queue.call("maintain")
        worker.finish()
    assert queue.job(job, "done, caught_up") == (10_001, True)


@pytest.mark.parametrize("policy", [{"fair": True}, {"items_per_second": 1e6}, {"ordered": True}])
def test_a_key_waits_for_its_lease_under_any_policy(db, policy):
    queue = prepare(db, 3)
    queue.call("set_policy", **policy)
    follow(queue)
    stale = take(queue, 2)
    queue.sql.rows("UPDATE docs SET body = 'new'")
    work(queue)
    assert queue.sql.rows("TABLE copies") == [(3, "new")]
    queue.call("deliver", *stale)
    assert_converges(queue)


def test_a_reader_keeps_the_triggers_of_a_closed_job_and_holds_up_nobody(db):
    queue, reader = prepare(db, 1), db.connect()
    job = follow(queue)
    reader.rows("BEGIN; SELECT FROM docs")
    queue.sql.rows("SELECT close_job(%s)", job)
    queue.call("maintain")
    queue.sql.rows("UPDATE docs SET body = 'unseen'")
    assert (triggers(queue.sql), queue.job(job, "total")) == (2, 1)
    reader.rows("COMMIT")
    wait_until(lambda: triggers(queue.sql) == 0)


@pytest.mark.parametrize("event", ["crash", "failover", "restore"])
def test_keys_stay_held_and_the_backfill_goes_on(start, new_cluster, event):
    cluster, db = start(lc_background_worker="off")
    queue = prepare(db, 10_010)
    follow(queue)
    stale = take(queue, 2)
    queue.sql.rows("UPDATE docs SET body = 'new' WHERE id IN (1, 3)")

    if event == "crash":
        cluster.crash_and_restart()
    elif event == "failover":
        standby = new_cluster().copy_of(cluster, standby=True).start()
        cluster.stop("immediate")
        standby.promote()
        db = standby.database("app")
    else:
        dump = db.run("pg_dump")
        db = cluster.create_database("restored", extension=False)
        db.psql(dump)

    queue = Queue(db.connect())
    queue.sql.rows("DELETE FROM docs WHERE id = 2")
    assert queue.claim(1).keys == ["3"]
    queue.call("release", queue.sql.value("SELECT lease FROM leases WHERE items = 1"))
    work(queue)
    assert queue.sql.rows("SELECT * FROM copies WHERE id <= 3") == [(3, "new")]
    queue.call("deliver", *stale)
    work(queue)
    assert not queue.sql.value("SELECT caught_up FROM jobs")
    queue.call("maintain")
    assert_converges(queue)


@pytest.mark.parametrize(("ending", "caught_up"), [("close_job", True), ("cancel_job", False)])
def test_a_finished_job_has_caught_up_unless_it_was_cancelled(db, ending, caught_up):
    queue = prepare(db, 1)
    job = follow(queue)
    assert_converges(queue)
    with queue.sql.transaction():
        queue.sql.rows(f"SELECT {ending}(%s)", job)
        assert queue.job(job, "caught_up") is caught_up
    wait_until(lambda: queue.job(job, "finished_at"))
    assert queue.job(job, "caught_up") is caught_up


def test_a_table_that_is_restored_alone_feeds_no_job_of_the_same_id(db, shared_cluster):
    follow(prepare(db, 1))
    other = shared_cluster.create_database(f"{db.name}_other")
    other.psql(SCHEMA)
    queue = Queue(other.connect())
    job = follow(queue)
    queue.sql.rows(
        "ALTER TABLE docs RENAME TO earlier; ALTER INDEX docs_pkey RENAME TO earlier_key"
    )
    other.psql(db.run("pg_dump", "--table=docs"))
    queue.sql.rows("UPDATE docs SET body = 'new'")
    assert queue.job(job, "total, caught_up") == (0, False)
    other.close()


def test_a_write_that_meets_the_end_of_its_job_succeeds(db, sql):
    queue, writer = prepare(db, 1), db.connect()
    for ending in ("close_job(%s)", "cancel_job(%s)", "drop_queue('q'), %s"):
        job = follow(queue)
        writer.rows("UPDATE docs SET body = body || '!'")
        with queue.sql.transaction():
            queue.sql.rows(f"SELECT {ending}", job)
            writing = in_background(lambda: writer.rows("UPDATE docs SET body = body || '?'"))
            wait_until(lambda: is_blocked(sql, writer))
        writing.result()
    assert writer.value("SELECT body FROM docs") == "old!?!?!?"


def test_keys_take_a_bounded_part_of_a_small_memory(start):
    _, db = start(lc_memory="1MB", lc_overflow="0")
    queue = prepare(db, 9000)
    follow(queue)
    queue.sql.rows("UPDATE docs SET body = 'new'; UPDATE docs SET body = 'newer'")
    leases = [take(queue), take(queue)]
    first, second = (len(ids) for _, ids, _ in leases)
    assert 1000 < first < 4000 and 50 < second < 100
    queue.sql.rows("UPDATE docs SET body = 'newest' WHERE id % 100 = 0")
    for lease in leases:
        queue.call("deliver", *lease)
    assert_converges(queue)
    assert queue.view("memory_bytes") < 20_000


@pytest.mark.extra
def test_changes_that_logical_replication_applies_are_followed(start):
    cluster, db = start(wal_level="logical")
    origin = cluster.create_database("origin", extension=False)
    origin.psql(f"""{SCHEMA.splitlines()[1]}
        INSERT INTO docs VALUES (1, 'copied'), (2, 'copied');
        CREATE PUBLICATION docs FOR TABLE docs;
        SELECT pg_create_logical_replication_slot('docs', 'pgoutput');""")
    queue = prepare(db, 0)
    follow(queue)
    db.psql(
        f"CREATE SUBSCRIPTION docs CONNECTION $${origin.conninfo}$$ PUBLICATION docs"
        " WITH (create_slot = false)"
    )
    for change in (
        "SELECT",
        "UPDATE docs SET id = 3, body = 'moved' WHERE id = 1; DELETE FROM docs WHERE id = 2",
        "TRUNCATE docs; INSERT INTO docs VALUES (4, 'alone')",
    ):
        origin.psql(change)
        rows = origin.connect().rows("TABLE docs ORDER BY id")
        wait_until(lambda rows=rows: queue.sql.rows("TABLE docs ORDER BY id") == rows)
        assert_converges(queue)


def test_a_filter_on_the_column_that_the_sink_sets_draws_a_warning(db):
    queue, warnings = prepare(db, 1), []
    queue.sql.rows("ALTER TABLE docs ADD result bytea")
    queue.sql.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    sink = """UPDATE copies SET body = input FROM results WHERE id = key;
        UPDATE docs SET result = output FROM results WHERE id = key"""
    for condition, follows in [("body <> ''", True), ("result IS NULL", False)]:
        queue.call("submit_table", "docs", "body", sink, filter=condition, follow=follows)
    assert warnings == []
    queue.call("submit_table", "docs", "body", sink, filter="result IS NULL", follow=True)
    assert warnings == ['the filter reads column "result", which the sink sets']


@pytest.mark.parametrize("ending", ["close_job({})", "cancel_job({})", "drop_queue('q')"])
@pytest.mark.parametrize("undo", ["ROLLBACK", "ROLLBACK TO ending"])
def test_a_session_that_takes_back_the_end_of_a_job_still_feeds_it(db, ending, undo):
    queue, writer = prepare(db, 2), db.connect()
    job = follow(queue)
    assert_converges(queue)
    writer.rows(f"BEGIN; SAVEPOINT ending; SELECT {ending.format(job)}")
    writer.rows(f"UPDATE docs SET body = 'undone'; {undo}")
    writer.rows("UPDATE docs SET body = 'new'")
    writer.commit()
    assert_converges(queue)


@pytest.mark.parametrize(
    "column, condition, value, session",
    [
        ("timestamptz", "x >= '2024-01-01'", "2024-01-01 01:00Z", "SET TimeZone = 'Etc/GMT+8'"),
        ("date", "x = ANY ('{01/02/2024}')", "2024-01-02", "SET DateStyle = 'ISO, DMY'"),
        ("float8", "x::text <> '1'", "1.001", "SET extra_float_digits = -14"),
        ("extras.citext", "x = 'yes'", "YES", "SET ROLE pg_monitor"),
    ],
)
def test_a_writer_s_settings_and_rights_do_not_change_the_filter(
    db, column, condition, value, session
):
    queue, writer = prepare(db, 0), db.connect()
    queue.sql.rows(f"""SET TimeZone = 'UTC'; SET search_path = public, lease_claim, extras;
        CREATE SCHEMA extras; CREATE EXTENSION citext SCHEMA extras;
        ALTER TABLE docs ADD x {column}; GRANT INSERT ON docs TO pg_monitor""")
    follow(queue, filter=condition)
    writer.rows(f"{session}; INSERT INTO docs VALUES (1, 'passes', '{value}')")
    assert_converges(queue)


@pytest.mark.parametrize("followed", ["prices", "low_prices"])
@pytest.mark.parametrize("change", ["numeric(9, 0)", "integer", "numeric USING price * 2"])
def test_a_change_of_type_that_changes_values_is_followed(db, followed, change):
    queue = prepare(db, 0)
    queue.sql.rows("""DROP TABLE docs;
        CREATE TABLE prices (id integer PRIMARY KEY, price numeric) PARTITION BY RANGE (id);
        CREATE TABLE low_prices PARTITION OF prices DEFAULT; INSERT INTO prices VALUES (1, 2.75)""")
    queue.call("submit_table", followed, "price::text", SINK, output_type="text", follow=True)
    work(queue)
    queue.sql.rows(f"ALTER TABLE prices ALTER price TYPE {change}")
    queue.sql.rows("CREATE VIEW docs AS SELECT id, price::text AS body FROM prices")
    assert_converges(queue)


def test_a_claim_runs_no_check_of_a_domain_that_took_the_name_of_the_key_s_type(db):
    queue = prepare(db, 0)
    queue.sql.rows("""CREATE TYPE mood AS ENUM ('calm'); CREATE SEQUENCE checks;
        ALTER TABLE docs ALTER id TYPE mood USING 'calm'; INSERT INTO docs VALUES ('calm', '')""")
    job = queue.call("submit_table", "docs", "body", follow=True)
    queue.sql.rows("""ALTER TYPE mood RENAME TO earlier;
        CREATE DOMAIN mood AS text CHECK (nextval('checks') > 0)""")
    assert take(queue) is None and queue.job(job, "state") == "paused"
    assert not queue.sql.value("SELECT is_called FROM checks")


def test_a_write_fails_and_is_not_lost_if_its_items_do_not_fit(start):
    _, db = start(lc_memory="1MB", lc_overflow="0")
    queue, other = prepare(db, 1), Queue(db.connect(), "other").create()
    unlike_items = "SELECT '0'::jsonb AS payload, {} + generate_series(1, {}) AS priority"
    follow(queue)
    for count in (1000, 30, 1):
        with raises_sqlstate("53400"):
            for turn in range(100):
                other.call("enqueue_query", unlike_items.format(turn, count))
    with raises_sqlstate("53400", "job 1, which follows the table"):
        queue.sql.rows("UPDATE docs SET body = 'refused'")
    assert_converges(queue)
    queue.sql.rows("SELECT close_job(job) FROM jobs; UPDATE docs SET body = 'unfollowed'")
