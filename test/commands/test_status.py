import json
import re

import pytest
from harness import Queue, wait_until

REPORTED = ["function", "devices", "state", "rate", "last_error", "seen_at", "seconds_since_seen"]
TIMES = ("busy", "starved", "blocked", "error_at", "seconds_since_error")
NO_REPORT = dict.fromkeys([*REPORTED, *TIMES])


def report(queue, worker, state, error=None, rate=0.0):
    queue.call("report_worker", worker, "generate", ["cuda:0", "cuda:1"], state, rate, error)


def complete(queue, items):
    queue.call("complete", queue.claim(items).token)


def test_counts_jobs_and_workers(sql, cli, queue):
    queue.submit(4000, name="big")
    stuck = queue.submit(10, open=True)
    sql.rows("SELECT pause_job(%s, 'no such model')", stuck)
    complete(queue, 1999)
    queue.call("fail", (lease := queue.claim(1)).token, "bad", lease.ids)
    for items in (5, 7):
        sql.rows("SELECT claim('q', %s, worker => 'gpu-1')", items)
    Queue(sql, "other").create().call("pause")

    other, shown = cli.json("status")[0]["queues"]
    assert (other["queue"], other["paused"], other["jobs"]) == ("other", True, [])
    assert {name: shown[name] for name in queue.counts()} == queue.counts()
    assert [(job["name"], job["state"], job["done"], job["total"]) for job in shown["jobs"]] == [
        ("big", "running", 1999, 4000),
        (None, "paused", 0, 10),
    ]
    assert shown["workers"] == [{"worker": "gpu-1", "leases": 2, "items": 12} | NO_REPORT]

    text = cli.run("status", "q", env={"TERM": "xterm"}).stdout
    assert text.startswith("q: 1,998 ready, 12 leased, 1,999 done, 1 dead\n")
    assert re.search(r"big +running +#{10}\.{10}  50% +1,999 +4,000 +1\b", text)
    assert re.search(r"paused +\.{20}   0% +0 +10\+", text) and "paused: no such model" in text
    assert re.search(r"gpu-1 +2 +12\n", text) and "\x1b" not in text and "other" not in text


def test_an_outage_is_plain(sql, cli, queue):
    job = queue.submit(10)
    sql.rows("SELECT claim('q', 3, worker => 'busy'), claim('q', 1)")
    report(queue, "busy", "working", rate=1234.5)
    report(queue, "idle", "idle", "timed out")
    for name in ("down-1", "down-2", "down-3"):
        report(queue, name, "outage", "connection refused")
    report(Queue(sql, "other").create(), "elsewhere", "idle", rate=1e300)

    workers = cli.json("status", "q", "--job", job)[0]["queues"][0]["workers"]
    assert [(w["worker"], w["state"], w["items"], w["last_error"]) for w in workers] == [
        ("busy", "working", 3, None),
        *((f"down-{n}", "outage", 0, "connection refused") for n in (1, 2, 3)),
        ("idle", "idle", 0, "timed out"),
        (None, None, 1, None),
    ]
    assert (workers[0]["devices"], workers[0]["rate"]) == (["cuda:0", "cuda:1"], 1234.5)

    text = cli.run("status").stdout
    assert re.search(r"busy +working +generate +2 +1,235/s +\w+ ago +1 +3\n", text)
    assert re.search(r"elsewhere +idle +generate +2 +1.0P/s", text)
    assert text.endswith(
        "  last error of down-1 and 2 more (outage): connection refused\n"
        "  last error of idle (idle): timed out\n"
    )

    terminal = cli.on_terminal("status", "q", "--watch")
    lines = terminal.wait_for("timed out").split("\n")
    row = next(n for n, line in enumerate(lines) if "down-1" in line)
    assert terminal.screen.buffer[row][lines[row].index("outage")].fg == "red"


def test_workers_that_are_long_gone_are_left_out(sql, cli, queue):
    queue.fill(1)
    sql.rows("SELECT claim('q', worker => 'stopped-0', ttl => '1 hour')")
    for n in range(8):
        report(queue, f"stopped-{n}", "stopped")
        report(queue, f"killed-{n}", "working", rate=50.0)
    later = {"PGOPTIONS": "-c lease_claim.fault_reports_aged=30"}

    def shown(*options):
        workers = cli.json("status", *options, env=later)[0]["queues"][0]["workers"]
        return [worker["worker"] for worker in workers]

    killed = [f"killed-{n}" for n in range(3, 8)]
    assert shown() == killed + [f"stopped-{n}" for n in (0, 3, 4, 5, 6, 7)]
    assert len(shown("--all")) == 16
    text = cli.run("status", env=later).stdout
    assert re.search(r"killed-7 +silent", text) and "50/s" not in text


def test_old_jobs_are_left_out(cli, queue):
    jobs = [queue.submit(1, priority=-1)] + [queue.submit(0) for _ in range(7)]

    def shown(*options):
        return [job["job"] for job in cli.json("status", "q", *options)[0]["queues"][0]["jobs"]]

    wait_until(lambda: queue.job(jobs[-1], "finished_at"))
    assert shown()[0] == jobs[0] and len(shown()) == 6
    assert shown("--all") == jobs
    assert shown("--job", jobs[1]) == [jobs[1]]


def test_watch_redraws_in_place(sql, cli, queue):
    queue.submit(12_345, name="日本語のとても長い名前です")
    terminal = cli.on_terminal("status", "--watch", "--interval=50ms")
    terminal.wait_for("░░░░░░░░░░   0%")

    def rates():
        complete(queue, 1)
        text = terminal.text()
        return re.search(r"/s, \w+ left", text) and re.search(r"/s +\d\w+$", text, re.M)

    wait_until(rates)
    queue.drain()
    text = terminal.wait_for("██████████ 100%")
    heading, row = text.split("\n")[2:]
    assert text.count("q: ") == 1 and "…" in row and "12.3k  12.3k" in row
    wide_characters = len(re.findall("[\u3040-\u9fff]", row))
    assert heading.index("STATE") == row.index("done") + wide_characters
    assert terminal.screen.buffer[3][heading.index("STATE")].fg == "green"


def test_watch_fits_a_small_plain_terminal(cli, queue):
    for _ in range(9):
        queue.submit(1)
    env = {"LC_ALL": "C", "NO_COLOR": "1"}
    terminal = cli.on_terminal("status", "-w", "--interval=10ms", columns=40, rows=8, env=env)
    wait_until(lambda: terminal.text() and terminal.received.count(b"q: 9 ready") > 2)
    lines = terminal.text().split("\n")
    assert (lines[0], lines[-1], len(lines)) == ("q: 9 ready", "...", 7)
    assert terminal.received.isascii() and not re.search(rb"\x1b\[\d*m", terminal.received)


def test_control_characters_are_shown(sql, cli):
    name = "a\x1b[2J\x9b\x7f\nb"
    queue = Queue(sql).create()
    job = queue.submit(2)
    sql.rows("SELECT claim('q', 1, worker => %s), pause_job(%s, %s)", name, job, name)
    queue.call("report_worker", name, name, [name], "idle", None, name)
    assert cli.run("status").stdout.count(r"a\x1b[2J\xc2\x9b\x7f\x0ab") == 5
    line = cli.run("status", "--json").stdout
    assert line[:-1].isprintable()
    assert json.loads(line)["queues"][0]["workers"][0]["worker"] == name


@pytest.mark.parametrize(
    "ending, status",
    [
        ("complete('q', lease)", 0),
        ("fail('q', lease, 'bad', ids)", 3),
        ("cancel_job(job)", 3),
        ("pause_job(job)", 3),
    ],
)
def test_wait(sql, cli, queue, ending, status):
    queue.submit(2, name="it")
    waiter = cli.start("status", "q", "--job=it", "--wait", "-w", "--json", "--interval=10ms")
    for _ in range(2):
        assert json.loads(waiter.stdout.readline())["queues"][0]["ready"] == 2
    sql.rows(f"SELECT {ending} FROM claim_batch('q', 2)")
    waiter.communicate(timeout=60)
    assert waiter.returncode == status


def test_notices_stay_out_of_a_redrawn_page(cli, queue):
    chatty = {"PGOPTIONS": "-c log_duration=on -c client_min_messages=log"}
    assert "duration" in cli.run("status", env=chatty).stderr
    terminal = cli.on_terminal("status", "--watch", env=chatty)
    terminal.wait_for("0 ready")
    terminal.received = b""
    queue.fill(3)
    terminal.wait_for("3 ready")
    assert b"duration" not in terminal.received


def test_a_restart_and_a_standby(new_cluster, new_cli):
    primary = new_cluster().init().start()
    database = primary.create_database("watched")
    Queue(database.connect()).create(3)
    terminal = new_cli(database).on_terminal("status", "--watch", "--interval=20ms")
    terminal.wait_for("3 ready")
    primary.stop()
    terminal.wait_for("reconnecting")
    wait_until(lambda: "reconnecting" in (text := terminal.text()) and "3 ready" not in text)
    primary.start()
    terminal.wait_for("3 ready")

    standby = new_cluster().copy_of(primary, standby=True).start()
    cli = new_cli(standby.database("watched"))
    assert cli.run("status").stdout == "q: no counts: the server is a standby\n"
    assert "this is a standby" in cli.run("doctor", status=1).stdout


def test_mistakes(cli, queue, as_role):
    assert 'queue "other" does not exist' in cli.error("status", "other")
    assert 'no job "7"' in cli.error("status", "q", "--job=7")
    assert "needs a QUEUE" in cli.error("status", "--job=7", status=2)
    assert "needs --job" in cli.error("status", "q", "--wait", status=2)
    with open("/dev/full", "w") as full:
        assert "No space left" in cli.error("status", stdout=full)
    assert "lacks the right" in cli.error("status", "q", env=as_role("enqueue"))
    assert "no queue" in cli.run("status", env=as_role()).stdout
    assert "0 ready" in cli.run("status", "q", env=as_role("submit")).stdout
