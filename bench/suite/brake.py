"""From the start of `assent pause` until /proc shows each of 200 processes stopped."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from .harness import ASSENT, Command, Project, Row, project

PROCESSES = 200
CROWD = f"for n in $(seq {PROCESSES}); do sleep 600 & done; trap 'kill $(jobs -p)' EXIT; echo $$; read -r _ || true"


def rows() -> Iterator[Row]:
    with project() as work:
        with work.talking([ASSENT, "run", "--", "bash", "-c", CROWD]) as run:
            run.hear()
            ours, returned = milliseconds(work, run.pid, [ASSENT, "pause"], [ASSENT, "resume"])
        with work.talking(["setsid", "bash", "-c", CROWD]) as shell:
            group = f"-{shell.hear()}"
            floor, _ = milliseconds(work, shell.pid, ["kill", "-STOP", "--", group], ["kill", "-CONT", "--", group])
    yield Row("Pause to frozen, 200 processes", ours, "limit", 10, "ms", at_most=1)
    yield Row("The same, until `assent pause` has also exited", returned, "frozen", ours, "ms")
    yield Row("Pause to frozen, beside the floor", ours, "`kill -STOP`", floor, "ms")


def milliseconds(work: Project, root: int, pause: Command, resume: Command) -> tuple[float, float]:
    """Until all are stopped, and until the command has exited too."""
    while len(sleepers := [one for one in descendants(root) if (one / "comm").read_text() == "sleep\n"]) < PROCESSES:
        time.sleep(0.05)
    files, frozen, returned = [os.open(one / "stat", os.O_RDONLY) for one in sleepers], [], []
    for _ in range(21):
        await_state(files, b"S")
        time.sleep(0.05)
        began = time.perf_counter()
        with subprocess.Popen(pause, cwd=work.root, env=work.env, stderr=subprocess.DEVNULL) as command:
            await_state(files, b"T")
            frozen.append(time.perf_counter() - began)
        returned.append(time.perf_counter() - began)
        assert command.returncode == 0
        work.run(resume)
    for file in files:
        os.close(file)
    return statistics.median(frozen) * 1000, statistics.median(returned) * 1000


def await_state(files: list[int], state: bytes) -> None:
    deadline = time.monotonic() + 10
    for file in files:
        while os.pread(file, 64, 0).split()[2] != state:
            assert time.monotonic() < deadline, f"a process did not reach the state {state!r}"
            time.sleep(0.0001)


def descendants(pid: int) -> Iterator[Path]:
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield Path("/proc", child)
            yield from descendants(int(child))
