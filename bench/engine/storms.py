"""Work in which no two items are alike: reminders and retries by the million."""

import os
import re
import statistics
import subprocess
import threading
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from contenders import LEASE_CLAIM, PAYLOAD
from harness import Cluster, Database, Queue, in_background, on_connections, wait_until
from rig import centile, drive, print_table, scratch_database, seconds_of, server

READY_ITEMS = 600_000
PRIME = 15_485_863


@contextmanager
def renewing(database: Database, queue: str) -> Iterator[list[float]]:
    """Renews a lease of the queue every millisecond, and gives the time of each call, in ms."""
    holder = Queue(database.connect(), queue)
    holder.enqueue(priority=100)
    token = holder.claim(1, "1 hour").token
    times: list[float] = []
    stop = threading.Event()

    def renew() -> None:
        while not stop.wait(0.001):
            times.append(seconds_of(lambda: holder.call("renew", token)) * 1000)

    renewer = in_background(renew)
    yield times
    stop.set()
    renewer.result()
    holder.call("complete", token)
    holder.sql.close()


def beside_renewals(database: Database, name: str, action: Callable[[], object]) -> list[str]:
    with renewing(database, "q") as times:
        seconds = seconds_of(action)
    return [name, f"{seconds:.1f} s", f"{max(times, default=0):.0f} ms"]


def reminders(count: int, first_due: str, shuffled: bool) -> str:
    """The columns of items that are due a millisecond apart."""
    place = f"g::bigint * {PRIME} % {count}" if shuffled else "g"
    return f"'0'::jsonb AS payload, {first_due} + {place} * interval '1 ms' AS run_at"


def cycle_rate(database: Database, prepare: Callable[[], None] = lambda: None) -> float:
    """Items claimed and completed a second on queue q, at batch 100."""
    with database.connect() as sql:
        Queue(sql).fill(READY_ITEMS, f"{PAYLOAD} AS payload")
        sql.rows("CHECKPOINT")
    prepare()
    return drive(database, LEASE_CLAIM, 100, 4, 600).rate


def compare_with_empty_server(
    cluster: Cluster, databases: dict[str, Database], rounds: int
) -> None:
    """The cases take turns with a second server, since the machine's speed wanders.

    A turn lasts a few seconds, and two of the same case can differ by more than the cases do. So a
    round has three turns of each.
    """
    rates = defaultdict(list)
    with server() as idle, scratch_database(idle) as empty:
        Queue(empty.connect()).create()
        for _ in range(3 * rounds):
            rates["An empty server"].append(cycle_rate(empty))
            for name, database in databases.items():
                rates[name].append(cycle_rate(database))
                rates[f"{name}, paged out"].append(cycle_rate(database, lambda: page_out(cluster)))
    medians = {name: statistics.median(each) for name, each in rates.items()}
    rows = [
        [name, f"{rate:,.0f}", f"{rate / medians['An empty server']:.0%}"]
        for name, rate in medians.items()
    ]
    print_table("Claim and complete, batch 100", ["On", "Items/s", "Of that"], rows)


def page_out(cluster: Cluster) -> None:
    """Drops the overflow file from the kernel's cache, which only unmapped pages leave."""
    with cluster.database().connect() as sql:
        others = """FROM pg_stat_activity WHERE pid <> pg_backend_pid()
            AND (backend_type = 'client backend' OR backend_type LIKE 'lease_claim%%')"""
        sql.rows(f"SELECT pg_terminate_backend(pid, 60000) {others}")
    descriptors = Path(f"/proc/{cluster.postmaster_pid()}/fd").iterdir()
    [path] = [path for path in descriptors if "lease_claim.overflow" in os.readlink(path)]
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    cached = subprocess.check_output(["fincore", "--bytes", "--noheadings", "-o", "RES", path])
    if int(cached) > path.stat().st_size / 20:
        raise SystemExit("the overflow file stays in the kernel's cache")


def load_beside_another(cluster: Cluster, database: Database, other: Database) -> str:
    cluster.crash_and_restart()
    peak_kb = 0
    slowest = 0.0
    began = time.perf_counter()
    loaded = in_background(lambda: Queue(database.connect()).view("delayed + leased"))
    bystander = Queue(other.connect())
    children = Path(f"/proc/{cluster.postmaster_pid()}/task/{cluster.postmaster_pid()}/children")

    def cycle() -> None:
        bystander.enqueue()
        bystander.drain()

    while not loaded.done():
        slowest = max(slowest, seconds_of(cycle))
        for pid in children.read_text().split():
            peak_kb = max(peak_kb, private_kb(pid))
        time.sleep(0.02)
    return (
        f"Loading {loaded.result():,} after a crash: {time.perf_counter() - began:.1f} s,"
        f" {peak_kb / 1024:.0f} MB of private memory; another queue's slowest cycle meanwhile:"
        f" {slowest * 1000:.0f} ms"
    )


def private_kb(pid: str) -> int:
    try:
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) if found else 0


def timers(options: Namespace) -> None:
    count = options.reminders
    with server() as cluster, scratch_database(cluster) as large:
        other = cluster.create_database("other")
        for database in large, other:
            Queue(database.connect()).create()

        columns = reminders(count, "now() + '1 day'", not options.in_order)
        row = beside_renewals(large, "", lambda: Queue(large.connect()).fill(count, columns))
        print(
            f"\nEnqueueing {count:,} reminders: {count / float(row[1][:-2]):,.0f} a second;"
            f" slowest renewal {row[2]};"
            f" {Queue(large.connect()).view('memory_bytes') / 2**20:,.0f} MB",
            flush=True,
        )
        compare_with_empty_server(
            cluster, {"That queue": large, "Another queue": other}, options.rounds
        )
        print("\n" + load_beside_another(cluster, large, other), flush=True)
        _, seconds, slowest = beside_renewals(
            large, "", lambda: Queue(large.connect()).call("purge")
        )
        print(f"Purging them: {seconds}; slowest renewal {slowest}")


def punctuality(options: Namespace) -> None:
    """The first reminder is due soon after the enqueue ends, and the file has been paged out."""
    count = options.reminders
    with server() as cluster, scratch_database(cluster) as database:
        queue = Queue(database.connect()).create()
        first_due = time.time() + count / 250_000
        columns = reminders(count, f"to_timestamp({first_due})", not options.in_order)
        queue.fill(count, columns.replace("'0'::jsonb", "to_jsonb(g)"))
        page_out(cluster)
        queue = Queue(database.connect())
        queue.call("wait", "1 hour")
        while (lease := queue.try_claim(1000)) and queue.call("complete", lease.token) > 100:
            pass

        late = []
        stop_at = time.time() + 30
        while time.time() < stop_at:
            queue.call("wait")
            rows = queue.sql.rows("SELECT lease, payload FROM claim('q', 1000)")
            now = time.time()
            for _, g in rows:
                place = g if options.in_order else g * PRIME % count
                late.append((now - first_due) * 1000 - place)
            if rows:
                queue.call("complete", rows[0][0])
        print(
            f"\n{len(late):,} of {count:,} reminders, at 1,000 a second, were claimed"
            f" {min(late):.1f} to {max(late):.0f} ms late: p50 {centile(late, 50):.1f} ms,"
            f" p99 {centile(late, 99):.1f} ms"
        )


def bulk_calls(options: Namespace) -> None:
    million = 1_000_000
    scattered = f"ARRAY(SELECT generate_series(%s::bigint, %s::bigint + {million - 1}, 2))"
    with server() as cluster, scratch_database(cluster) as database:
        sql = database.connect()
        queue = Queue(sql).create(backoff="0")
        rows = []

        def measure(name: str, query: str, *arguments: object) -> None:
            rows.append(beside_renewals(database, name, lambda: sql.rows(query, *arguments)))

        def fill(first_due: str) -> int:
            queue.call("cancel", [before := queue.enqueue()])
            queue.fill(million, reminders(million, first_due, True).replace("1 ms", "1 us"))
            return int(before) + 1

        first = fill("now() + '1 day'")
        measure(
            "`cancel` of 500,000 scattered reminders",
            f"SELECT cancel('q', {scattered})",
            first,
            first,
        )
        jobs = [queue.submit(1) for _ in range(100)]
        measure("`cancel_job` of 100 small jobs", "SELECT cancel_job(unnest(%s::bigint[]))", jobs)
        measure("`verify`", "SELECT verify('q')")
        measure("A rolled-back `purge`", "BEGIN; SELECT purge('q'); ROLLBACK")
        measure("`purge`", "SELECT purge('q')")

        with renewing(database, "q") as times:
            first = fill("now() + '10 s'")
            times.clear()
            time.sleep(11)
            seconds = seconds_of(lambda: queue.call("wait"))
        rows.append(["A million coming due", f"{seconds:.1f} s", f"{max(times):.0f} ms"])

        token = queue.claim(million, "1 hour").token
        killing = f"SELECT fail('q', %s, 'e', {scattered}, permanent => true)"
        measure("`fail` of every other item of a lease of a million", killing, token, first, first)
        measure("`release` of the rest", "SELECT release('q', %s)", token)
        measure("A claim of those", "SELECT release('q', lease) FROM claim_batch('q', 1000000)")
        measure("`redrive` of 500,000", "SELECT redrive('q')")
        print_table(
            "Beside a renewal every millisecond", ["Call", "Takes", "Slowest renewal"], rows
        )


# Each of the first five attempts fails with a chance of 0.72, so an item fails twice on average.
OUR_RETRIES = """DO $$ DECLARE taken record; failed bigint[]; BEGIN LOOP
    SELECT * INTO taken FROM claim_batch('q', 1000); COMMIT;
    IF taken.lease IS NULL THEN
        EXIT WHEN (SELECT ready + delayed + leased = 0 FROM queues);
        PERFORM wait('q', '50 ms'); CONTINUE;
    END IF;
    failed = ARRAY(SELECT id FROM unnest(taken.ids, taken.attempts) AS item (id, attempt)
        WHERE attempt < 6 AND random() < 0.72);
    PERFORM fail('q', taken.lease, 'down', failed);
    IF cardinality(failed) < cardinality(taken.ids) THEN PERFORM complete('q', taken.lease); END IF;
    COMMIT;
END LOOP; END $$"""

THEIR_RETRIES = """DO $$ DECLARE rows tid[]; payloads jsonb[]; BEGIN LOOP
    WITH taken AS (
        UPDATE q SET lease = txid_current(), run_at = now() + '30 s'
        WHERE ctid = ANY (ARRAY(SELECT ctid FROM q WHERE lease IS NULL AND run_at <= now()
            ORDER BY run_at LIMIT 1000 FOR UPDATE SKIP LOCKED)) RETURNING ctid, payload)
    SELECT array_agg(ctid), array_agg(payload) INTO rows, payloads FROM taken; COMMIT;
    IF rows IS NULL THEN
        EXIT WHEN NOT EXISTS (SELECT FROM q WHERE lease IS NULL);
        PERFORM pg_sleep(0.05); COMMIT; CONTINUE;
    END IF;
    UPDATE q SET lease = NULL, attempt = attempt + 1, error = 'down',
        run_at = now() + interval '100 ms' * 2 ^ (attempt - 1)
    WHERE ctid = ANY (rows) AND attempt < 6 AND random() < 0.72;
    DELETE FROM q WHERE ctid = ANY (rows);
    COMMIT;
END LOOP; END $$"""


def retries(options: Namespace) -> None:
    count = options.retries
    source = f"SELECT {PAYLOAD} AS payload FROM generate_series(1, {count}) AS g"
    with server() as cluster, scratch_database(cluster) as database:
        sql = database.connect()
        queue = Queue(sql).create(backoff="100 ms", max_attempts=6)
        queue.call("enqueue_query", source)
        sql.rows("CHECKPOINT")
        ours = seconds_of(lambda: on_connections(database, 2, lambda each: each.rows(OUR_RETRIES)))
        if queue.counts() != {"done": count}:
            raise SystemExit(f"not all have finished: {queue.counts()}")
        print(f"\n{count:,} items that fail twice on average: {ours:.0f} s", flush=True)

        sql.rows(f"""CREATE TABLE q AS SELECT 1 AS attempt, now() AS run_at, NULL::bigint AS lease,
            NULL::text AS error, payload FROM ({source}) AS source""")
        sql.rows("CREATE INDEX ON q (run_at) WHERE lease IS NULL")
        sql.rows("VACUUM ANALYZE q")
        sql.rows("CHECKPOINT")
        theirs = seconds_of(
            lambda: on_connections(database, 2, lambda each: each.rows(THEIR_RETRIES))
        )
        print(f"With SKIP LOCKED: {theirs:.0f} s, leaving {sql.value('SELECT count(*) FROM q')}")


def lingering(options: Namespace) -> None:
    with server() as cluster, scratch_database(cluster) as database:
        queue = Queue(database.connect()).create()
        for _ in range(30):
            queue.enqueue(run_at="2100-01-01")
            queue.fill(35_000, "repeat(md5(g::text), 32)::bytea AS data")
            queue.drain()
        seconds = seconds_of(lambda: wait_until(lambda: queue.view("bytes") < 20e6))
        time.sleep(10)
        print(
            f"\n30 delayed items, after 1 GB has passed: under 20 MB after {seconds:.1f} s,"
            f" and 10 s later {queue.view('bytes') / 1e6:.1f} MB"
        )

    with server({"lease_claim.background_worker": "off"}) as cluster:
        database, other = map(cluster.create_database, ["long", "other"])
        Queue(other.connect()).create()
        queue = Queue(database.connect()).create(10_000)
        for _ in range(1000):
            queue.call("release", queue.claim(10_000).token)
        queue.call("complete", queue.claim(10_000).token, list(range(1, 10_000, 2)))
        print("10,000 items released 1,000 times. " + load_beside_another(cluster, database, other))
