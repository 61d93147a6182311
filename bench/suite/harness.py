"""Scratch projects, timing, and the rows of the result."""

import json
import os
import random
import shlex
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

BUILT = Path(os.environ["BUILT"])
PEERS = Path(os.environ["PEERS"])
ASSENT, PROBE = BUILT / "assent", BUILT / "probe"
ACTORS = Path(__file__).resolve().parent / "actors"
UNLIMITED = "[budgets]\nactions = 100000000\n"
Command = Sequence[str | Path]


@dataclass
class Row:
    job: str
    ours: float
    peer: str
    theirs: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        goal, met = "", ""
        if self.at_most is not None:
            goal, met = f"≤ {self.at_most:g}", "yes" if ratio <= self.at_most else "no"
        if self.at_least is not None:
            goal, met = f"≥ {self.at_least:.3g}", "yes" if ratio >= self.at_least else "no"
        ours, theirs = (f"{figure(value)} {self.unit}" for value in (self.ours, self.theirs))
        return f"| {self.job} | {ours} | {self.peer} {theirs} | {ratio:.3g} | {goal} | {met} |"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Conversation:
    """A running command, by lines."""

    pid: int
    stdin: IO[str]
    stdout: IO[str]

    def tell(self, line: str) -> None:
        print(line, file=self.stdin, flush=True)

    def hear(self) -> str:
        return next(self.stdout).strip()


class Project:
    """A git repository with its own home and state."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.root = scratch, scratch / "project"
        for folder in (self.root, scratch / "home"):
            folder.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(scratch / "home"), "ASSENT_HOME": str(scratch / "state")}
        self.run(["git", "init", "-q"])

    def run(self, command: Command) -> str:
        done = subprocess.run(
            command, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def fill(self, files: int, lines: int = 30) -> None:
        """Adds seeded source files, twenty to a folder."""
        rng = random.Random(files)
        for number in range(files):
            path = self.root / f"src/p{number // 400}/m{number // 20}/f{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source(rng, lines))

    def commit(self) -> None:
        self.run(["git", "add", "-A"])
        self.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0", "commit", "-qm", "a"]
        )

    def trust(self, contract: str) -> None:
        (self.root / "assent.toml").write_text(contract)
        self.run([ASSENT, "trust"])

    def with_hosts(self) -> Command:
        """What to put before a command so that it knows `bench.test`, from a file mounted over /etc/hosts."""
        hosts = self.scratch / "hosts"
        hosts.write_text("127.0.0.1 localhost bench.test\n")
        hosts.chmod(0o644)
        mount: Command = ["--mount", "sh", "-ec", 'mount --bind "$0" /etc/hosts; exec "$@"', hosts]
        if os.getuid() == 0:
            return ["unshare", *mount]
        back = ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
        return ["unshare", "--map-root-user", *mount, *back]

    def records(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.run([ASSENT, "log", "--json"]).splitlines()]

    def allowed(self, kind: str) -> int:
        """How many actions of this kind the ledger shows as allowed."""
        decisions = (record for record in self.records() if record["event"] == "decision")
        return sum(one["verdict"] == "act" and one["action"]["kind"] == kind for one in decisions)

    def milliseconds(
        self, commands: Sequence[Command], runs: int = 20, rounds: int = 3, under: Command = ()
    ) -> list[float]:
        """The median of each command. Rounds take turns, so that a busy moment falls on all of them."""
        results, times = self.scratch / "times.json", [list[float]() for _ in commands]
        lines = [shlex.join(map(str, command)) for command in commands]
        for _ in range(rounds):
            self.run([*under, "hyperfine", "-N", "--warmup=2", f"--runs={runs}", "--export-json", results, *lines])
            for kept, result in zip(times, json.loads(results.read_text())["results"], strict=True):
                kept += result["times"]
        return [statistics.median(kept) * 1000 for kept in times]

    @contextmanager
    def serving(self, command: Command, port: int) -> Iterator[subprocess.Popen[bytes]]:
        """Runs a server until the block ends."""
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, cwd=self.root, env=self.env, stdin=quiet, stdout=quiet, stderr=quiet) as server:
            try:
                wait_for(port)
                yield server
            finally:
                server.terminate()

    @contextmanager
    def talking(self, command: Command) -> Iterator[Conversation]:
        """Runs a command that ends when its input does."""
        pipe, errors = subprocess.PIPE, self.scratch / "errors"
        with (
            errors.open("w") as stderr,
            subprocess.Popen(
                command, cwd=self.root, env=self.env, stdin=pipe, stdout=pipe, stderr=stderr, text=True
            ) as child,
        ):
            assert child.stdin and child.stdout
            yield Conversation(child.pid, child.stdin, child.stdout)
            child.stdin.close()
            assert child.wait() == 0, errors.read_text()


@contextmanager
def one_core() -> Iterator[None]:
    """For this process and those that it starts. One connection is bimodal unless everything shares a core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def wait_for(port: int) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"nothing listens on port {port}")


@contextmanager
def project() -> Iterator[Project]:
    # Not under /tmp, which is often in memory and would make durable writes free.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as scratch:
        yield Project(Path(scratch))


def source(rng: random.Random, lines: int) -> str:
    """Code-like text, with the words that make a secret scanner look twice."""
    words = [
        "user",
        "order",
        "token",
        "key",
        "price",
        "cache",
        "request",
        "config",
        "password",
        "session",
        "value",
        "result",
        "index",
        "name",
        "path",
    ]

    def name() -> str:
        return "_".join(rng.sample(words, 2))

    shapes = [
        lambda: f"def {name()}({name()}, {name()}=None):",
        lambda: f'    {name()} = {name()}.get("{rng.choice(words)}", {rng.randrange(9999)})',
        lambda: f"    # The {rng.choice(words)} is read from the {rng.choice(words)} on each call.",
        lambda: f'    log.info("loaded %s from https://example.com/{name()}", {name()})',
        lambda: f"    return {name()}({name()}) + {name()}[{rng.randrange(9)}]",
    ]
    return "".join(rng.choice(shapes)() + "\n" for _ in range(lines))
