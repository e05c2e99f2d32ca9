"""Is it the item, the job or the device?"""

import pytest
from harness import wait_until
from worker.rig import words

CRASH_ON_BAD = 'if "bad" in batch.inputs: os._exit(3)'
ERROR_ON_BAD = 'return [ItemError("too long") if t == "bad" else t.upper() for t in batch.inputs]'
FAILURES = {
    "crash": 'print("Xid 79"); os._exit(3)',
    "exception": 'raise RuntimeError("Xid 79")',
    "device error": 'raise DeviceError("Xid 79")',
}


def test_one_item_kills_the_runner_and_another_the_sink(rig):
    rig.sql.rows("ALTER TABLE outputs ADD CONSTRAINT polite CHECK (output <> 'RUDE')")
    rig.submit(words(100, bad=[17], rude=[60]))
    rig.drain(CRASH_ON_BAD, "--batch", 32)
    rig.check_results(dead=[17, 60])
    (_, crashes, crash), (_, refusals, refusal) = rig.dead()
    assert (crashes, crash) == (2, "the runner exited with status 3")
    assert refusals == 2 and 'violates check constraint "polite"' in refusal


def test_one_overlong_input_in_ten_thousand(rig):
    rig.submit(words(10_000, bad=[6543]))
    rig.drain('if "bad" in batch.inputs: raise ValueError("too long")', "--batch", 1000)
    rig.check_results(dead=[6543])
    assert rig.dead()[0][2] == "ValueError: too long"

    # Halving keeps the process. A fresh one has the last try if no sound item is left by then.
    first = rig.runs()[0][-1]
    assert [items for *_, items, pid in rig.runs() if pid != first] in ([], [1])


@pytest.mark.parametrize("devices", ["cpu", "cpu:2"])
def test_poison_item_alone_in_the_queue(rig, devices):
    rig.submit(["bad"])
    rig.drain(CRASH_ON_BAD, "--device", devices)
    assert rig.dead() == [(0, 2, "the runner exited with status 3")]


def test_run_of_bad_rows_does_not_stop_a_sound_device(rig):
    rig.submit(words(400, bad=range(100, 130)))
    worker = rig.drain('if "bad" in batch.inputs: raise ValueError', "--batch", 16)
    rig.check_results(dead=range(100, 130))
    assert not worker.events("device_out")


def test_many_bad_rows_left_at_the_end(rig):
    rig.alter_queue("max_attempts => 3")
    rig.submit(words(400, bad=range(1, 400, 4)))
    rig.drain(ERROR_ON_BAD, "--batch", 4)
    rig.check_results(dead=range(1, 400, 4))
    assert {(attempts, error) for _, attempts, error in rig.dead()} == {(3, "too long")}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("batch", [1, 10])
def test_one_of_two_devices_fails_everything(rig, failure, batch):
    rig.alter_queue("max_attempts => 1")
    rig.submit(words(80))
    body = f"""
        if NAME == "cpu:1": {FAILURES[failure]}
        while os.path.exists("slow"): time.sleep(0.005)
    """
    (rig.directory / "slow").touch()
    worker = rig.python(
        body, "--device=cpu:2", "--max-strikes=3", f"--batch={batch}", "--metrics=0"
    )
    event = worker.wait_for("device_out")
    assert event["device"] == "cpu:1" and "Xid 79" in event["message"]
    runs_before = len([run for run in rig.runs() if run[0] == "cpu:1"])

    (rig.directory / "slow").unlink()
    rig.wait_for("done + dead", 80)
    rig.check_results()
    assert len([run for run in rig.runs() if run[0] == "cpu:1"]) == runs_before
    assert worker.metric("device_in_service", device="cpu:1") == 0


@pytest.mark.parametrize("failure", FAILURES)
def test_outage_charges_nothing_and_shows(rig, failure):
    rig.alter_queue("max_attempts => 1")
    rig.submit(words(40))
    (rig.directory / "down").touch()
    body = f'if os.path.exists("down"): {FAILURES[failure]}'
    worker = rig.python(body, "--batch=10", "--max-strikes=3", "--until-empty")
    assert "Xid 79" in worker.wait_for("outage")["message"]
    wait_until(lambda: rig.sql.column("SELECT state FROM workers") == ["outage"])
    assert "Xid 79" in rig.sql.value("SELECT last_error FROM workers")

    (rig.directory / "down").unlink()
    assert worker.finish().events("recovered")
    rig.check_results()
    assert rig.sql.value("SELECT dispatched FROM jobs") < 12


def test_outage_ends_the_worker_after_the_start_deadline(rig):
    rig.alter_queue("max_attempts => 1")
    rig.submit(words(40))
    worker = rig.python(FAILURES["exception"], "--batch=10", "--start-deadline=3s").finish(1)
    assert "Xid 79" in worker.wait_for("fatal", "no device is left")["message"]
    assert (rig.count("ready"), rig.count("leased"), rig.count("dead")) == (40, 0, 0)
    rig.drain("", "--batch=40")
    rig.check_results()
    assert rig.sizes()[-1] == 40


@pytest.mark.parametrize("batch, rows", [(1, 5), (10, 31)])
def test_runner_that_works_twice_is_replaced(rig, batch, rows):
    rig.alter_queue("max_attempts => 1")
    rig.submit(words(rows))
    body = """
        run.calls = getattr(run, "calls", 0) + 1
        if run.calls > 2: raise RuntimeError("spoiled")
    """
    rig.drain(body, "--batch", batch)
    rig.check_results()


@pytest.mark.parametrize("order", [["sound", "bad"], ["bad", "sound"]])
@pytest.mark.parametrize("failure, devices", [("exception", "cpu:2"), ("crash", "cpu")])
def test_job_that_fails_everything_is_paused(rig, order, failure, devices):
    rig.alter_queue("max_attempts => 1")
    jobs = {
        kind: rig.submit(words(2000), more=f"""params => '{{"kind": "{kind}"}}'""")
        for kind in order
    }
    body = f'if batch.params["kind"] == "bad": {FAILURES[failure]}'
    rig.drain(body, "--batch=20", "--max-strikes=3", "--device", devices)
    state, error = rig.job(jobs["bad"])
    assert state == "paused" and "Xid 79" in error
    assert rig.job(jobs["sound"])[0] == "done"
    assert (rig.count("parked"), rig.count("dead")) == (2000, 0)


def test_item_errors_are_the_items_even_if_all_fail(rig):
    rig.alter_queue("max_attempts => 2, backoff => '1h'")
    rig.sql.rows("SELECT enqueue('q', '{}') FROM generate_series(1, 200)")
    worker = rig.python('return [ItemError("mail is down")] * len(batch)', "--batch=10")
    rig.wait_for("retrying", 200)
    assert worker.process.poll() is None and not worker.events("device_out")


def test_throttled_job_holds_up_no_other_however_long_it_is(rig):
    throttled = rig.submit(words(5000), more="""params => '{"busy": 1}'""")
    sound = rig.submit(words(50))
    rig.python("if batch.params: raise Throttled(3000)", "--batch=10")
    wait_until(lambda: rig.job(sound)[0] == "done")

    # Another worker may not be throttled, so the items go back.
    rig.wait_for("leased", 0)
    wait_until(lambda: rig.sql.column("SELECT state FROM workers") == ["throttled"])
    assert rig.job(throttled)[0] == "running" and len(rig.runs()) <= 7


@pytest.mark.parametrize("jobs", [40, 280])
def test_many_throttled_jobs_are_not_tried_again_and_again(rig, jobs):
    source = "SELECT 1 AS key, 'a' AS input"
    rig.sql.rows("SELECT submit('q', %s) FROM generate_series(1, %s)", source, jobs)
    rig.python("if batch.inputs == ['a']: raise Throttled(3000)")
    remembered = min(jobs, 256)
    wait_until(lambda: len(rig.runs()) >= remembered)
    wait_until(lambda: rig.sql.column("SELECT state FROM workers") == ["throttled"], timeout=20)
    tried = [job for _, job, _, _ in rig.runs()]
    assert len(set(tried[:remembered])) == remembered and len(tried) < remembered + 20

    # The worker cannot know that they have gone, and must not wait for them.
    rig.sql.rows("SELECT cancel_job(job) FROM jobs")
    rig.submit(["b"])
    rig.wait_for("done", 1)


def test_no_strikes_means_the_items_are_to_blame(rig):
    rig.submit(["bad"] * 20)
    rig.drain("raise ValueError", "--max-strikes", 0)
    rig.check_results(dead=range(20))


def test_device_comes_back_after_its_cooldown(rig):
    (rig.directory / "broken").touch()
    command = f"[ $LEASE_CLAIM_DEVICE = cpu:1 -a -e broken ] && exit 9; exec {rig.program()}"
    worker = rig.start("--exec", command, "--device=cpu:2", "--cooldown=100ms", "--batch=1")
    worker.wait_for("device_out", "exited with status 9")
    (rig.directory / "broken").unlink()
    rig.close_gate()
    rig.submit(words(2))
    wait_until(lambda: {device for device, *_ in rig.runs()} == {"cpu:0", "cpu:1"})


def test_missing_model_throttling_and_a_sound_job(rig):
    rig.alter_queue("max_attempts => 1, ttl => '2s'")
    missing, throttled, sound = (
        rig.submit(words(40), more=f"""params => '{{"model": "{model}"}}'""")
        for model in ("missing", "busy", "sound")
    )
    (rig.directory / "throttling").touch()
    body = """
        if batch.params["model"] == "missing" and not os.path.exists("installed"):
            raise JobError("no model is named missing")
        if batch.params["model"] == "busy" and os.path.exists("throttling"):
            raise Throttled(0.2, "429")
    """
    worker = rig.python(body, "--batch", 10)
    wait_until(lambda: rig.job(sound)[0] == "done")
    assert rig.job(missing) == ("paused", "no model is named missing")
    assert rig.job(throttled)[0] == "running"

    # Longer than a lease.
    wait_until(lambda: len(worker.events("throttled", "429")) > 12)
    (rig.directory / "throttling").unlink()
    (rig.directory / "installed").touch()
    rig.sql.rows("SELECT resume_job(%s)", missing)
    rig.wait_for("done", 120)
    rig.check_results()
    assert set(rig.sizes()) == {10}
    assert len(worker.events("job_paused")) == 1


def test_out_of_memory_halves_and_grows_back(rig):
    rig.alter_queue("max_attempts => 1")
    rig.submit(words(1200))
    body = """
        if not os.path.exists("roomy") and len(batch) > 4: raise MemoryError
        open("roomy", "w")
    """
    rig.drain(body, "--batch", 16)
    rig.check_results()
    assert rig.sizes()[:4] == [16, 8, 4, 4]
    assert rig.sizes()[-1] > 4
