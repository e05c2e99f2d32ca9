"""Runs lease-claim, on pipes or on a terminal."""

import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import termios

import pyte
from harness import wait_until


class Terminal:
    """A command, and the screen that a terminal would show for it."""

    def __init__(self, start, columns, rows):
        self.fd, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        os.set_blocking(self.fd, False)
        self.process = start(stdout=slave, stderr=slave)
        os.close(slave)
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.received = b""

    def text(self):
        with contextlib.suppress(OSError):
            while data := os.read(self.fd, 65536):
                self.received += data
                self.stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def wait_for(self, part):
        """Returns the screen that showed the part. A later one may be half redrawn."""

        def screen_with_part():
            has_exited = self.process.poll() is not None
            text = self.text()
            assert part in text or not has_exited
            return text if part in text else None

        return wait_until(screen_with_part, what=part)


class Cli:
    def __init__(self, database):
        self.database = database
        self.processes = []
        self.terminals = []

    def start(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = ["lease-claim", *map(str, arguments)]
        environment = self.database.environment() | (env or {})
        self.processes.append(
            subprocess.Popen(command, env=environment, text=True, **(pipes | options))
        )
        return self.processes[-1]

    def run(self, *arguments, status=0, stdin=None, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(stdin, timeout=120)
        assert process.returncode == status, f"{out}{err}"
        return subprocess.CompletedProcess(arguments, status, out, err)

    def error(self, *arguments, status=1, **options):
        return self.run(*arguments, status=status, **options).stderr

    def json(self, *arguments, **options):
        output = self.run(*arguments, "--json", **options).stdout
        return [json.loads(line) for line in output.split("\n")[:-1]]

    def on_terminal(self, *arguments, columns=80, rows=24, env=None):
        env = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": ""} | (env or {})
        self.terminals.append(
            Terminal(lambda **pipes: self.start(*arguments, env=env, **pipes), columns, rows)
        )
        return self.terminals[-1]

    def close(self):
        for process in self.processes:
            with process:
                process.kill()
        for terminal in self.terminals:
            os.close(terminal.fd)
