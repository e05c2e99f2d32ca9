"""The primary, and the standbys that take its place. They use two ports by turns."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psycopg
from harness import Cluster, Connection, Database, wait_until
from harness.worker import is_running

from chaos import processes
from chaos.network import REMOTE_ADDRESS, SERVER_ADDRESS

PORTS = (5432, 5433)
SETTINGS = {
    "lease_claim.segment_size": "512kB",
    "max_wal_size": "64MB",
    "wal_keep_size": "256MB",
    "log_line_prefix": "%m [%p] %e ",
    "log_min_error_statement": "panic",
    "log_checkpoints": "off",
    "jit": "off",
    # A session whose client was killed behind the partition would hold back space for hours.
    "tcp_keepalives_idle": 5,
    "tcp_keepalives_interval": 1,
    "tcp_user_timeout": "10s",
}

# Room for about 13,000 runs, which a storm fills. The earlier release would be stuck for good.
LITTLE_MEMORY = {"lease_claim.memory": "256kB", "lease_claim.overflow": "1MB"}


def conninfo(host):
    return (
        f"host={host},{host} port={PORTS[0]},{PORTS[1]} user=postgres dbname=app "
        "target_session_attrs=read-write connect_timeout=5 tcp_user_timeout=10000 "
        "keepalives_idle=5 keepalives_interval=1"
    )


class Servers:
    def __init__(self, directory, networked, release):
        """With a release, the primary is of that version until restart_with_this_version()."""
        self.directory = directory
        self.listen_addresses = SERVER_ADDRESS if networked else ""
        self.sockets = directory / "sockets"
        self.sockets.mkdir()
        self.sockets.chmod(0o1777)
        self.generation = 0
        self.standby = None

        self.primary = self.new_cluster(release and release.bindir).init(SETTINGS)
        if not release:
            self.primary.configure(LITTLE_MEMORY)
        if networked:
            with open(self.primary.data / "pg_hba.conf", "a") as rules:
                rules.write(f"host all all {REMOTE_ADDRESS}/32 trust\n")
        self.start(self.primary)
        self.primary.create_database("app").psql(Path(__file__).with_name("schema.sql").read_text())

    def new_cluster(self, bindir=None):
        cluster = Cluster(bindir)
        cluster.port = PORTS[self.generation % 2]
        self.generation += 1
        return cluster

    def start(self, cluster):
        sockets = f"{cluster.directory},{self.sockets}"
        cluster.configure(
            {"unix_socket_directories": sockets, "listen_addresses": self.listen_addresses}
        )
        cluster.start()

    def database(self):
        return Database(str(self.primary.directory), self.primary.port, "app")

    def connect(self):
        """To whichever is the primary, as soon as it will have us."""

        def attempt():
            with suppress(psycopg.OperationalError):
                return Connection.connect(conninfo(self.sockets), autocommit=True)

        return wait_until(attempt, timeout=120, what="the server")

    def is_postmaster(self, pid):
        with suppress(OSError):
            return os.readlink(f"/proc/{pid}/cwd") == str(self.primary.data)

    def kill_postmaster(self):
        postmaster = self.primary.postmaster_pid()
        processes.kill(postmaster, self.is_postmaster)
        wait_until(lambda: not is_running(postmaster), what="the postmaster to die")

        def restarted():
            """It cannot until the last orphan has noticed, and left."""
            with suppress(RuntimeError):
                return self.primary.start()

        wait_until(restarted, timeout=120, what="a restart")

    def restart_with_this_version(self):
        self.primary.stop("immediate")
        self.primary.bindir = None
        self.primary.configure(LITTLE_MEMORY)
        self.primary.start()

    def add_synchronous_standby(self):
        self.standby = self.new_cluster().copy_of(self.primary, standby=True)
        self.start(self.standby)
        self.primary.reload({"synchronous_standby_names": "*"})
        with self.connect() as sql:
            wait_until(
                lambda: sql.rows("SELECT 1 FROM pg_stat_replication WHERE sync_priority > 0")
            )

        # The checkpointer is what makes commits wait. One commit then brings the standby level.
        with self.connect() as sql:
            sql.rows("CHECKPOINT")
            sql.rows("SELECT pg_logical_emit_message(true, 'chaos', '')")

    def frozen_walreceiver(self):
        postmaster = self.standby.postmaster_pid()
        (pid,) = [
            pid for pid, title in processes.children(postmaster).items() if "walreceiver" in title
        ]
        return processes.frozen(pid, processes.child_of(postmaster))

    def promote_standby(self):
        """The primary has stopped. Returns it, for the caller to destroy."""
        self.standby.promote()
        old, self.primary, self.standby = self.primary, self.standby, None
        shutil.copy(old.log_file, self.directory / f"server{self.generation - 1}.log")
        return old

    def logs(self):
        retired = [path.read_text(errors="replace") for path in self.directory.glob("server*.log")]
        return "".join(retired) + self.primary.log()
