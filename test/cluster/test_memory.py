"""No shape of work fills memory for good: it overflows to a file, and a full server drains."""

import os
import re
from pathlib import Path

import psycopg
import pytest
from harness import Queue, wait_until

OWN_TIMES = "to_jsonb(g) AS payload, now() + '1 day' + g * 7919 % 100003 * interval '1 s' AS run_at"

# Claims one item at a time, and fails every other one, so that no two retries can share a run.
FAIL_EVERY_OTHER = """DO $$ DECLARE item record; BEGIN LOOP
    SELECT * INTO item FROM claim('q', 1);
    EXIT WHEN NOT FOUND;
    IF item.id % 2 = 1 AND item.attempt = 1 THEN PERFORM fail('q', item.lease, 'down');
    ELSE PERFORM complete('q', item.lease); END IF;
    COMMIT;
END LOOP; END $$"""


def overflow(sql, column):
    return sql.value(f"SELECT {column} FROM overflow()")


def overflow_files(cluster):
    """The postmaster's descriptors of overflow files."""
    descriptors = Path(f"/proc/{cluster.postmaster_pid()}/fd").iterdir()
    return [path for path in descriptors if "lease_claim.overflow" in os.readlink(path)]


def fill_until_refused(queue):
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="new items") as refusal:
        while True:
            queue.fill(500, OWN_TIMES)
    return refusal.value.diag.message_detail


def test_runs_overflow_survive_a_crash_and_give_their_space_back(start):
    cluster, db = start(lc_memory="256kB")
    queue = Queue(db.connect()).create()
    queue.fill(30_000, OWN_TIMES)
    assert queue.view("memory_bytes") > 2.8e6 < overflow(queue.sql, "used_bytes") + 256 * 1024
    due = "SELECT not_before FROM item('q', 12345)"
    before = queue.sql.value(due)
    assert queue.sql.value("SELECT count(*) FROM queue_1_ledger_1") < 200

    # After a backend's crash the postmaster lives on, and must let go of the old file.
    os.kill(queue.sql.info.backend_pid, 9)
    wait_until(lambda: "reinitializing" in cluster.log() and cluster.accepts_connections())
    queue = Queue(db.connect())
    assert (queue.counts(), queue.sql.value(due)) == ({"delayed": 30_000}, before)
    queue.assert_sound()
    [file] = overflow_files(cluster)
    assert file.stat().st_blocks * 512 > 2.5e6 and not list(cluster.data.glob("lease_claim*"))

    assert queue.call("purge") == 30_000
    wait_until(lambda: file.stat().st_blocks * 512 < 1e5)
    assert overflow(queue.sql, "file_bytes") == 0


def test_a_file_that_empties_all_at_once_shrinks_afterwards(start):
    """More than the spare room is freed, so the launcher puts the shrinking off."""
    _, db = start(lc_memory="256kB")
    queue = Queue(db.connect()).create()
    queue.fill(200_000, OWN_TIMES)
    assert overflow(queue.sql, "used_bytes") > 16e6
    queue.call("purge")
    wait_until(lambda: overflow(queue.sql, "file_bytes") == 0)


def test_items_with_their_own_times_come_due_in_order(queue):
    queue.fill(
        2000, "to_jsonb(g) AS payload, clock_timestamp() + g % 50 * interval '9 ms' AS run_at"
    )
    early = "SELECT count(*) FROM peek('q', 2000) WHERE due_at > clock_timestamp()"
    wait_until(lambda: queue.sql.value(early) > 0 or queue.counts() == {"ready": 2000})
    assert queue.counts() == {"ready": 2000} and queue.view("memory_bytes") < 1000


@pytest.mark.parametrize("size", ["0", "1MB"])
def test_a_full_server_names_the_largest_queue_and_drains(start, size):
    cluster, db = start(lc_memory="256kB", lc_overflow=size)
    other = Queue(cluster.create_database("other").connect(), "other").create(1000)
    job = other.submit(10)
    queue = Queue(db.connect()).create(100)
    assert 'Queue "q" holds the most' in fill_until_refused(queue)
    assert 'Queue "q" of database "app" holds the most' in fill_until_refused(other)

    queue.sql.rows("CREATE ROLE stranger")
    Queue(queue.sql, "theirs").create().call("grant_queue", "stranger", "enqueue")
    theirs = Queue(db.connect(options="-c role=stranger"), "theirs")
    assert "on which you have no right" in fill_until_refused(theirs)

    other.sql.rows("SELECT cancel_job(%s)", job)
    assert len(other.drain(7)) == 1000 and len(queue.drain(7)) == 100
    assert queue.call("purge") > 1000
    other.fill(500, OWN_TIMES)
    for each in queue, other:
        each.assert_sound()


def test_a_retry_storm_in_a_full_server_retries_early_and_loses_nothing(start):
    _, db = start(lc_memory="256kB", lc_overflow="0")
    queue = Queue(db.connect()).create(8000, backoff="1 hour")
    warnings = []
    queue.sql.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    queue.sql.rows(FAIL_EVERY_OTHER)
    counts = queue.counts()
    assert counts.keys() == {"delayed", "done"} and 1500 < counts["delayed"] < 2500
    assert counts["done"] + counts["delayed"] == 8000 and "too full to delay" in warnings[0]
    queue.assert_sound()


def test_a_retry_storm_overflows(start):
    _, db = start(lc_memory="256kB")
    queue = Queue(db.connect()).create(8000, backoff="1 hour")
    queue.sql.rows(FAIL_EVERY_OTHER)
    assert queue.counts() == {"delayed": 4000, "done": 4000}


def test_neighbours_that_fail_one_by_one_share_a_run(sql):
    queue = Queue(sql).create(3000, backoff="10 min")
    sql.rows(FAIL_EVERY_OTHER.replace("item.id % 2 = 1", "true"))
    assert queue.counts() == {"delayed": 3000} and queue.view("memory_bytes") < 1000


def test_a_file_that_cannot_grow_is_named_as_the_cause(new_cluster):
    cluster = new_cluster().init({"lease_claim.memory": "256kB"}, "--wal-segsize=1")
    db = cluster.start().create_database("app")
    cluster.run("prlimit", f"--pid={cluster.postmaster_pid()}", f"--fsize={2 << 20}")
    queue = Queue(db.connect()).create(10)
    assert "cannot grow past 2048 kB: File too large" in fill_until_refused(queue)
    assert overflow(queue.sql, "error") == "File too large"
    assert len(queue.drain()) == 10


def test_the_file_leaves_enough_of_a_small_disk_to_drain(new_cluster, small_disk):
    cluster = new_cluster()
    small_disk(disk := cluster.directory / "disk")
    cluster.data = disk / "data"
    cluster.init({"lease_claim.memory": "256kB"}, "--waldir", str(cluster.directory / "wal"))
    sql = cluster.start().database().connect()
    sql.rows("CREATE EXTENSION lease_claim")
    queue = Queue(sql).create(1000)
    free = os.statvfs(disk)
    (disk / "ballast").write_bytes(bytes(free.f_bavail * free.f_frsize - (7 << 20)))

    assert re.search('"q" holds the most.*No space left', fill_until_refused(queue))
    assert len(queue.drain(10)) == 1000 and queue.call("purge") > 10_000
    queue.assert_sound()


def test_the_overflow_error_ends_with_its_cause(new_cluster, small_disk):
    cluster = new_cluster()
    small_disk(disk := cluster.directory / "disk")
    cluster.init({"lease_claim.memory": "256kB", "lease_claim.overflow_directory": disk})
    queue = Queue(cluster.start().create_database("app").connect()).create()
    free = os.statvfs(disk)
    (disk / "ballast").write_bytes(bytes(free.f_bavail * free.f_frsize - (1 << 20)))
    fill_until_refused(queue)
    queue.call("purge")
    assert "No space left" in queue.sql.value("SELECT error FROM overflow()")
    (disk / "ballast").unlink()
    assert queue.sql.value("SELECT error FROM overflow()") is None


def test_a_bad_overflow_directory_is_a_warning(start):
    cluster, db = start(lc_overflow_directory="/nonexistent")
    assert "could not map its overflow file" in cluster.log()
    assert Queue(db.connect()).create(1).drain() == [1]


def test_what_fitted_loads(start):
    cluster, db = start(lc_memory="256kB", lc_overflow="0")
    queue = Queue(db.connect()).create()
    queue.sql.rows("SELECT count(enqueue('q', '0')) FROM generate_series(1, 5000)")
    lease = queue.claim(5000, "1 hour")
    cluster.crash_and_restart()
    assert Queue(db.connect()).call("complete", lease.token) == 5000


def test_what_filled_the_overflow_loads_with_the_queues_in_any_order(start):
    cluster, db = start(lc_memory="256kB", lc_overflow="2MB", lc_background_worker="off")
    sql = db.connect()
    small, idle, large = (Queue(sql, name).create() for name in ("small", "idle", "large"))
    large.fill(18_000, OWN_TIMES)
    small.fill(3000, OWN_TIMES)
    fill_until_refused(large)
    before = [queue.counts() for queue in (small, idle, large)]
    cluster.crash_and_restart()

    # Now the idle queue's few objects go to the file, and must not take much of it.
    small.sql = idle.sql = large.sql = db.connect()
    for queue in small, idle, large:
        queue.assert_sound()
    assert [queue.counts() for queue in (small, idle, large)] == before


def test_a_long_ledger_of_few_items_loads(start):
    cluster, db = start(lc_background_worker="off")
    queue = Queue(db.connect()).create(4000)
    queue.sql.rows("""DO $$ BEGIN FOR n IN 1 .. 400 LOOP
        PERFORM release('q', lease) FROM claim_batch('q', 4000); COMMIT; END LOOP; END $$""")
    queue.call("complete", queue.claim(4000).token, list(range(1, 4001, 2)))
    cluster.crash_and_restart()

    queue = Queue(db.connect())
    assert queue.counts() == {"leased": 2000, "done": 2000}
    queue.assert_sound()
