"""What becomes of a batch when the server refuses its results."""

import subprocess

import pytest
from harness import wait_until
from worker.rig import SINK, words


def wait_for_lock_wait(sql):
    query = (
        "SELECT count(*) FROM pg_stat_activity"
        " WHERE wait_event_type = 'Lock' AND datname = current_database()"
    )
    wait_until(lambda: sql.value(query))


def sink_that_raises(rig, sqlstate, condition):
    rig.sql.rows(f"""
        CREATE SEQUENCE calls;
        CREATE FUNCTION hazard(key int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            IF {condition} THEN RAISE 'as arranged' USING ERRCODE = '{sqlstate}'; END IF;
        END $$""")
    return f"{SINK}; SELECT hazard(key) FROM results"


def test_data_errors_narrow_without_running_anything_again(rig):
    rig.alter_queue("max_attempts => 1")
    rig.sql.rows("ALTER TABLE outputs ADD CHECK (output <> 'BAD')")
    bad = [0, 1, 2, 77, 198, 199]
    rig.submit(words(200, bad=bad))
    rig.drain("", "--batch", 200)
    rig.check_results(dead=bad)
    assert rig.sizes() == [200]


def test_error_at_commit_counts(rig):
    rig.sql.rows("""
        CREATE TABLE parents AS SELECT n AS key FROM generate_series(0, 19) n WHERE n <> 7;
        ALTER TABLE parents ADD PRIMARY KEY (key);
        ALTER TABLE outputs ADD FOREIGN KEY (key) REFERENCES parents INITIALLY DEFERRED""")
    rig.submit(words(20))
    assert rig.drain().wait_for("stopped")["items"] == 19
    rig.check_results(dead=[7])


def test_output_that_does_not_parse_charges_its_item(rig):
    rig.submit(["1", "2", "three", "4"], output_type="integer")
    rig.drain()
    assert rig.outputs() == ["1", "2", "4"]
    [(key, attempts, error)] = rig.dead()
    assert (key, attempts) == (2, 2) and "invalid input syntax for type integer" in error


@pytest.mark.parametrize("sqlstate", ["40001", "40P01", "55P03", "53100"])
def test_passing_errors_are_retried(rig, sqlstate):
    rig.alter_queue("max_attempts => 1")
    rig.submit(words(10), sink_that_raises(rig, sqlstate, "nextval('calls') <= 3"))
    worker = rig.drain()
    rig.check_results()
    assert len(worker.events("retrying", sqlstate)) == 3 and rig.sizes() == [10]


def test_real_deadlock_is_retried(rig):
    rig.sql.rows("CREATE TABLE first (n int)")
    rig.submit(words(1), f"INSERT INTO first VALUES (1); {SINK}")
    rival = rig.database.connect()
    rival.rows("BEGIN; SET LOCAL deadlock_timeout = '1h'; LOCK outputs")
    worker = rig.python("", "--until-empty")
    wait_for_lock_wait(rig.sql)
    rival.rows("LOCK first; COMMIT")
    worker.finish()
    rig.check_results()
    assert rig.sql.value("SELECT count(*) FROM first") == 1


def test_doctor_names_the_process_that_holds_up_a_write(rig):
    rig.submit(words(1))
    rival = rig.database.connect()
    rival.rows("BEGIN; LOCK outputs")
    worker = rig.python("", "--until-empty")
    doctor = ["lease-claim", "doctor", "-d", rig.database.conninfo, "--function", "minhash"]
    finding = f"for a lock, behind process {rival.info.backend_pid}\n"
    wait_until(lambda: finding in subprocess.run(doctor, capture_output=True, text=True).stdout)
    rival.rows("COMMIT")
    worker.finish()
    rig.check_results()


def test_conflict_that_never_passes_is_the_items(rig):
    rig.alter_queue("max_attempts => 1")
    rig.submit(words(1), sink_that_raises(rig, "40001", "true"))
    rig.drain()
    rig.check_results(dead=[0])


@pytest.mark.parametrize("sqlstate", ["P0001", "57014", "XX000"])
def test_sink_that_refuses_everything_for_a_while_charges_nothing(rig, sqlstate):
    rig.alter_queue("max_attempts => 1")
    rig.sql.rows("CREATE TABLE maintenance AS SELECT")
    rig.submit(words(30), sink_that_raises(rig, sqlstate, "EXISTS (TABLE maintenance)"))
    worker = rig.python("", "--until-empty")
    wait_until(lambda: rig.sql.column("SELECT state FROM workers") == ["outage"])
    rig.sql.rows("DELETE FROM maintenance")
    worker.finish()
    rig.check_results()
    assert rig.sizes() == [30]


def test_sink_that_raises_for_some_rows_charges_those(rig):
    rig.submit(words(60), sink_that_raises(rig, "P0001", "key < 12 OR key > 47"))
    rig.drain()
    rig.check_results(dead=[*range(12), *range(48, 60)])


def test_refused_output_is_quoted_and_not_bought_again_and_again(rig):
    rig.alter_queue("max_attempts => 5")
    rig.sql.rows("ALTER TABLE outputs ADD CHECK (output NOT LIKE 'BAD%%')")
    rig.submit(["a", "bad", "varying"])
    rig.drain("""
        rows = zip(batch.inputs, batch.attempts)
        return [f"BAD {attempt}" if text == "varying" else text.upper() for text, attempt in rows]
    """)
    (_, repeats, same), (_, tries, varying) = rig.dead()
    assert repeats == 2 and same.endswith("the refused output was: BAD")
    assert tries == 5 and varying.endswith("the refused output was: BAD 5")


def test_missing_table_pauses_only_its_job(rig):
    rig.alter_queue("max_attempts => 1")
    rig.sql.rows("CREATE TABLE audit (key int)")
    broken = rig.submit(words(50), f"{SINK}; INSERT INTO audit SELECT key FROM results")
    sound = rig.submit(words(50))
    rig.sql.rows("DROP TABLE audit")
    worker = rig.drain("", "--batch", 10)
    state, error = rig.job(broken)
    assert state == "paused" and 'relation "audit" does not exist' in error
    assert rig.job(sound)[0] == "done"
    assert worker.wait_for("items_parked")["items"] == 50

    rig.sql.rows("CREATE TABLE audit (key int)")
    rig.sql.rows("SELECT resume_job(%s)", broken)
    rig.drain()
    rig.check_results()


def test_missing_privilege_pauses_the_job(rig):
    submitter, worker = (f"{name}_{rig.database.name}" for name in ("submitter", "worker"))
    rig.sql.rows(f"""
        CREATE ROLE {submitter}; CREATE ROLE {worker} LOGIN;
        GRANT ALL ON inputs, outputs TO {submitter};
        SELECT grant_queue('q', '{submitter}', 'submit'), grant_queue('q', '{worker}', 'work');
        SET ROLE {submitter}""")
    job = rig.submit(words(5))
    rig.sql.rows("RESET ROLE")
    rig.drain("", "-d", f"user={worker}")
    assert rig.job(job) == ("paused", "permission denied for table outputs (SQLSTATE 42501)")

    rig.sql.rows(f"GRANT INSERT ON outputs TO {worker}; SELECT resume_job({job})")
    rig.drain("", "-d", f"user={worker}")
    rig.check_results()


@pytest.mark.parametrize("kind", ["function", "program"])
def test_wrong_output_type_pauses_the_job(rig, kind):
    rig.alter_queue("max_attempts => 1")
    job = rig.submit(words(100), output_type="integer", more="""params => '{"binary": 1}'""")
    step = ("-f", "shout") if kind == "function" else ("--exec", rig.program())
    rig.start(*step, "--until-empty", "--batch", 50).finish()
    state, error = rig.job(job)
    assert state == "paused" and "check output_type (integer)" in error
    assert (rig.count("parked"), rig.count("dead")) == (100, 0)


def test_killed_between_two_tables(rig):
    rig.alter_queue("ttl => '1s'")
    rig.sql.rows("CREATE TABLE second (key int)")
    rig.submit(words(30), f"{SINK}; INSERT INTO second SELECT key FROM results")
    blocker = rig.database.connect()
    blocker.rows("BEGIN; LOCK second")
    worker = rig.python("", "--batch", 10)
    wait_for_lock_wait(rig.sql)
    worker.process.kill()
    rig.wait_for("leased", 0)
    blocker.rows("COMMIT")

    assert rig.outputs() == []
    rig.drain()
    rig.check_results()
    assert rig.sql.column("SELECT key FROM second ORDER BY key") == list(range(30))


def test_item_cancelled_while_it_runs(rig):
    rig.alter_queue("ttl => '1h'")
    rig.submit(words(5))
    [(first,)] = rig.sql.rows("SELECT id FROM peek('q', 1)")
    rig.close_gate()
    worker = rig.python("", "--until-empty")
    wait_until(rig.runs)
    rig.sql.rows("SELECT cancel('q', ARRAY[%s::bigint])", first)
    rig.open_gate()
    worker.finish()
    assert rig.outputs() == ["W1", "W2", "W3", "W4"]
    assert rig.sizes() == [5]


def test_job_without_a_sink_is_completed(rig):
    job = rig.submit(words(25), sink=None, more="slicing => 'rows', size => 10")
    rig.drain()
    assert sorted(rig.sizes()) == [5, 10, 10]
    assert rig.sql.row("SELECT state, ready_signals FROM jobs WHERE job = %s", job) == ("done", 3)


def test_token_budget_is_respected(rig):
    costs = "key, input, input::int AS cost"
    rig.submit(
        ["600", "400", "1", "1001", "0"], more="slicing => 'tokens', size => 1000", columns=costs
    )
    rig.drain("assert len(batch) == 1 or len(batch) * max(map(int, batch.inputs)) <= 1000")
    rig.check_results()
    assert sum(rig.sizes()) == 5


@pytest.mark.parametrize(
    "encoding, stored",
    [("UTF8", "'); -- é→\\x00"), ("LATIN1", "'); -- \\xc3\\xa9\\xe2\\x86\\x92\\x00")],
)
def test_any_error_text_can_be_stored(shared_cluster, new_rig, encoding, stored):
    options = f"ENCODING {encoding} TEMPLATE template0"
    rig = new_rig(shared_cluster.create_database(f"errors_{encoding.lower()}", options=options))
    rig.submit(["é", "bad"])
    rig.drain("""return [batch.inputs[0].upper(), ItemError("'); -- é→\\0", permanent=True)]""")
    assert rig.outputs() == ["É"]
    assert rig.dead() == [(1, 1, stored)]


def test_a_server_that_is_too_full_to_split_a_lease_gets_smaller_ones(rig):
    """The sink stands in for the server: it refuses the parts that the bad item's leases have."""
    rig.sql.rows("""
        CREATE FUNCTION refuse_part(keys int[]) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            IF keys = '{0, 1, 2, 4, 5, 6, 7}' OR keys = '{0, 1, 2}' THEN
                RAISE 'too full to split a lease' USING ERRCODE = '53400';
            END IF;
        END $$""")
    sink = f"{SINK}; SELECT refuse_part(array_agg(key ORDER BY key)) FROM results"
    rig.submit(words(8, bad=[3]), sink)
    body = 'return [ItemError("no") if text == "bad" else text.upper() for text in batch.inputs]'
    worker = rig.drain(body, "--batch", 8)
    rig.check_results(dead=[3])
    assert len(worker.events("lease_lost")) == 2
