"""A private PostgreSQL with its default settings, which make each commit durable."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .harness import Command

PORT = 5432
URL = f"postgres://assent@127.0.0.1:{PORT}/postgres?sslmode=disable"
# PostgreSQL refuses to run as root.
OWNER = 65534 if os.getuid() == 0 else None


def program(name: str) -> Path:
    """Debian keeps the server's programs off the PATH."""
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


@contextmanager
def running() -> Iterator[None]:
    def run(command: Command) -> None:
        subprocess.run(command, cwd="/", user=OWNER, group=OWNER, stdout=subprocess.DEVNULL, check=True)

    with tempfile.TemporaryDirectory(dir="/var/tmp") as data:
        if OWNER:
            os.chown(data, OWNER, OWNER)
        run([program("initdb"), "-U", "assent", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync", data])
        options = f"-c listen_addresses=127.0.0.1 -c port={PORT} -c unix_socket_directories="
        control: Command = [program("pg_ctl"), "-w", "-D", data]
        run([*control, "start", "-l", f"{data}/log", "-o", options])
        try:
            asked: Command = [program("psql"), "-XAt", "-c", "SHOW fsync", "-c", "SHOW synchronous_commit", URL]
            assert subprocess.check_output(asked, text=True).split() == ["on", "on"]
            yield
        finally:
            run([*control, "stop", "-m", "immediate"])
