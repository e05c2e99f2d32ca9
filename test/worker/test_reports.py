"""What a worker leaves in the database for someone who cannot read its log."""

from harness import wait_until
from worker.python_programs import start
from worker.rig import words

FAILURES = "SELECT error, traceback FROM dead_letters"
TOKENS = "SELECT input_tokens, output_tokens FROM jobs"


def test_a_dead_letter_of_a_handler_keeps_its_traceback_and_its_tokens(rig):
    rig.submit(words(20, bad=[3], refused=[5]))
    program = """
        def look_up(word):
            return {}[word * 10_000]

        def handle(item):
            item.count_tokens(10, 1)
            if item.input == "refused":
                raise ItemError("not for us", permanent=True)
            return look_up(item.input) if item.input == "bad" else item.input.upper()

        serve_each(handle, 4)
        """
    worker = start(rig, program, "--until-empty").finish()
    rig.check_results(dead=[3, 5])
    (error, traceback), refusal = rig.sql.rows(f"{FAILURES} ORDER BY id")
    heading, *frames = traceback.splitlines()
    assert error == ("KeyError: '" + "bad" * 1000)[:2000] and len(traceback) < 2000
    assert heading == "Traceback (most recent call last):"
    assert [line.split()[-1] for line in frames if "File" in line] == ["handle", "look_up"]
    assert refusal == ("not for us", None)
    assert worker.log().count("Traceback") == 1
    assert rig.sql.row(TOKENS) == (210, 21)


def test_a_dead_letter_of_a_batch_keeps_its_traceback(rig):
    rig.submit(words(8, bad=[3]))
    rig.drain("""
        batch.count_tokens(2**31 - 1)
        batch.count_tokens(1)
        if "bad" in batch.inputs:
            raise ValueError("no good")
        """)
    [(error, traceback)] = rig.sql.rows(FAILURES)
    assert error == "ValueError: no good" and ", in run\n" in traceback
    assert 0 < rig.sql.row(TOKENS)[0] <= len(rig.runs()) * 2**31


def test_tokens_of_a_refused_write_are_counted_once(rig):
    rig.sql.rows("ALTER TABLE outputs ADD CHECK (output <> 'BAD')")
    rig.submit(words(16, bad=[9]))
    rig.drain("batch.count_tokens(len(batch), 2 * len(batch))")
    rig.check_results(dead=[9])
    assert rig.sql.row(TOKENS) == (sum(rig.sizes()), 2 * sum(rig.sizes()))


def test_each_devices_time_is_reported(rig):
    rig.close_gate()
    rig.submit(words(1))
    rig.python("", "--device", "cpu:2")

    # Starting up counts as neither, and one device may take longer over it than the other.
    shares = """SELECT busy, starved FROM workers
        WHERE state = 'working' AND 0.5 < ANY (busy) AND 0.5 < ANY (starved)"""
    [(busy, starved)] = wait_until(lambda: rig.sql.rows(shares))
    idle = busy.index(0)
    assert len(busy) == 2 and starved[idle] > starved[1 - idle]


def test_a_process_logs_one_traceback_however_often_a_batch_is_halved(rig):
    rig.submit(words(64, bad=[3, 40]))
    worker = rig.drain('assert "bad" not in batch.inputs')
    rig.check_results(dead=[3, 40])
    assert worker.log().count("Traceback") == len({pid for *_, pid in rig.runs()})


def test_a_locked_source_is_an_outage_that_names_the_lock(rig):
    rig.sql.rows("CREATE TABLE pages AS SELECT n AS id, 'w' AS body FROM generate_series(1, 9) n")
    rig.sql.rows("ALTER TABLE pages ADD PRIMARY KEY (id)")
    rig.sql.rows("SELECT submit_table('q', 'pages', input => 'body')")
    rival = rig.database.connect()
    rival.rows("BEGIN; LOCK pages")
    rig.python()
    reason = (
        "outage: could not fetch the job's rows: canceling statement due to lock timeout"
        " (SQLSTATE 55P03)"
    )
    wait_until(lambda: rig.sql.value("SELECT waiting_for FROM jobs") == reason)
    rival.rows("COMMIT")
    rig.wait_for("done", 9)
    wait_until(lambda: rig.sql.row("SELECT state, last_error FROM workers") == ("idle", None))
