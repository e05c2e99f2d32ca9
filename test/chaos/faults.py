"""What goes wrong. Each lane deals its faults from a seeded shuffle, and the lanes run at once.

A fault returns False if it found no victim, and is then not counted. Its sleeps are its length:
nothing is assumed to have happened by the end of one.
"""

import signal
import time
from contextlib import ExitStack, contextmanager, suppress

import psycopg
from harness import wait_until

from chaos import dumps, processes

# Each lane's faults, and its longest pause after one, in seconds.
LANES = {
    "server": (
        "kill_backend kill_background_worker kill_postmaster fail_over freeze_backend "
        "freeze_background_worker freeze_postmaster terminate_backend",
        8,
    ),
    "clients": ("kill_worker kill_runner kill_client freeze_worker freeze_runner freeze_client", 2),
    "network": ("partition drop_commit_reply drop_commit_reply drop_commit_reply", 2),
    "snapshots": ("hold_snapshot dump_and_restore", 16),
    "memory": ("retry_storm hurry_moves", 12),
}

# After these, each open lease has a new term.
RESTARTS = {"kill_backend", "kill_background_worker", "kill_postmaster", "fail_over", "upgrade"}

LONGER_THAN_A_TERM = 3


@contextmanager
def slowed(worker):
    """Keeps its runners in the middle of a batch."""
    worker.slow_flag.touch()
    try:
        time.sleep(0.2)
        yield
    finally:
        worker.slow_flag.unlink(missing_ok=True)


class Faults:
    def __init__(self, run, random):
        self.run = run
        self.servers = run.servers
        self.cast = run.cast
        self.random = random
        self.call = None

    def inject(self, name):
        self.call = self.run.history.begin(name, fault=True)
        try:
            struck = getattr(self, name)() is not False
        except ProcessLookupError:
            struck = False
        self.run.history.end(self.call, "struck" if struck else "missed")
        return struck

    def linger(self, longest=LONGER_THAN_A_TERM):
        time.sleep(self.random.choice([0.1, 0.6, longest]))

    def child(self, parent, title=""):
        """The pid of one whose command line holds the title, and a test that it is still ours."""
        pids = [pid for pid, line in processes.children(parent).items() if title in line]
        if not pids:
            raise ProcessLookupError(title)
        return self.random.choice(pids), processes.child_of(parent)

    def server_process(self, title):
        return self.child(self.servers.primary.postmaster_pid(), title)

    def crash(self, title):
        def starts():
            return self.servers.primary.log().count("ready to accept connections")

        # Frozen first, or it might be leaving anyway, and its death not be a crash.
        before = starts()
        pid, is_ours = self.server_process(title)
        with processes.frozen(pid, is_ours) as send:
            if not processes.comes_to_a_stop(pid):
                return False
            send(signal.SIGKILL)
        wait_until(lambda: starts() > before, timeout=120, what="crash recovery")

    def kill_backend(self):
        return self.crash("postgres app")

    def kill_background_worker(self):
        return self.crash("postgres: lease_claim")

    def kill_postmaster(self):
        self.servers.kill_postmaster()

    def upgrade(self):
        """It is in no lane, as it happens once. The update comes only after terms have run out."""
        self.servers.restart_with_this_version()
        time.sleep(LONGER_THAN_A_TERM)
        with self.servers.connect() as sql:
            sql.rows("ALTER EXTENSION lease_claim UPDATE")

    def terminate_backend(self):
        with processes.signaller(*self.server_process("postgres app")) as send:
            send(signal.SIGTERM)

    def freeze_backend(self):
        with processes.frozen(*self.server_process("postgres app")):
            self.linger()

    def freeze_background_worker(self):
        """All of them, so that leases are past their deadlines and yet not reaped."""
        with ExitStack() as frozen:
            for duty in ("launcher", "reaper", "maintainer"):
                with suppress(ProcessLookupError):
                    victim = self.server_process(f"postgres: lease_claim {duty}")
                    frozen.enter_context(processes.frozen(*victim))
            time.sleep(LONGER_THAN_A_TERM)

    def freeze_postmaster(self):
        with processes.frozen(self.servers.primary.postmaster_pid(), self.servers.is_postmaster):
            self.linger()

    def fail_over(self):
        """Commits wait for the standby twice: past their leases' deadlines, and then in vain."""
        self.servers.add_synchronous_standby()
        with self.servers.frozen_walreceiver():
            time.sleep(1)
        time.sleep(0.5)
        with self.servers.frozen_walreceiver() as send:
            time.sleep(0.2)
            self.servers.primary.stop("immediate")

            # It leaves without reading the last of the WAL, which no client was told had committed.
            send(signal.SIGTERM)
        old_primary = self.servers.promote_standby()
        self.cast.follow_primary()

        # Last, as removing its files can take a minute on a busy disk.
        old_primary.destroy()

    def worker(self):
        worker = self.random.choice(self.cast.having(role="worker"))
        self.run.history.note(self.call, worker=worker.name)
        return worker

    def client(self):
        return self.random.choice([actor for actor in self.cast.actors if actor.role != "worker"])

    def kill_worker(self):
        with slowed(worker := self.worker()):
            worker.kill()

    def kill_runner(self):
        with slowed(worker := self.worker()):
            processes.kill(*self.child(worker.process.pid))

    def kill_client(self):
        self.client().kill()

    def freeze_worker(self):
        with slowed(worker := self.worker()), worker.frozen():
            self.run.history.note(self.call, worker=worker.name)
            self.linger()

    def freeze_runner(self):
        with processes.frozen(*self.child(self.worker().process.pid)):
            self.linger()

    def freeze_client(self):
        with self.client().frozen():
            self.linger()

    def partition(self):
        (worker,) = self.cast.having(role="worker", route="remote")
        with slowed(worker):
            self.run.network.cut()
            time.sleep(self.random.choice([0.5, 4, 5]))
            self.run.network.heal()

    def drop_commit_reply(self):
        actor = self.random.choice(self.cast.having(route="proxy"))
        before = actor.proxy.lost_replies
        write = b"deliver" if actor.queue == "sinks" else b"complete"
        actor.proxy.lose_reply_to = write if actor.role == "worker" else b"COMMIT"
        try:
            return wait_until(lambda: actor.proxy.lost_replies > before, timeout=2)
        except TimeoutError:
            actor.proxy.lose_reply_to = None
            return False

    def hold_snapshot(self):
        with suppress(psycopg.OperationalError), self.servers.connect() as sql:
            sql.rows("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
            time.sleep(self.random.uniform(1, 5))

    def retry_storm(self):
        return self.run.storm.rage()

    def hurry_moves(self):
        """maintain() moves the items of a sparse segment without waiting for them to linger."""
        with suppress(psycopg.OperationalError), self.servers.connect() as sql:
            for _ in range(30):
                sql.rows("SELECT maintain()")
                time.sleep(0.1)

    def dump_and_restore(self):
        dump = dumps.take(self.servers, self.run.directory / "dump.sql", delay=2)
        if dump is None:
            return False
        self.run.report(dumps.audit(dump, self.run.spare))
