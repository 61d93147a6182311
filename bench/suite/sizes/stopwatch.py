"""Times commands and pages, and keeps the least figures of each."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..harness import ASSENT, Project


@dataclass
class Stopwatch:
    work: Project
    milliseconds: dict[str, float] = field(default_factory=dict)
    megabytes: dict[str, float] = field(default_factory=dict)

    def assent(self, name: str, *more: str | Path, code: int = 0, stdin: str = "", note: str = "") -> str:
        """Runs `assent`, with the words of `name` and `more`, and gives what it printed. `note` is added to the name."""
        peak, output = self.work.scratch / "peak", self.work.scratch / "output"
        command = ["time", "--quiet", "--format=%M", "--output", peak, ASSENT, *name.split(), *more]
        with output.open("w") as out, self.timing(f"`{name}` {note}".strip()) as name:
            done = subprocess.run(
                list(map(os.fspath, command)),
                cwd=self.work.root,
                env=self.work.env,
                input=stdin.encode(),
                stdout=out,
                stderr=out,
                check=False,
            )
        text = output.read_text()
        assert done.returncode == code, f"{name} exited with {done.returncode}:\n{text[-2000:]}"
        keep(self.megabytes, name, int(peak.read_text()) * 1024 / 1e6)
        return text

    @contextmanager
    def timing(self, name: str) -> Iterator[str]:
        began = time.perf_counter()
        yield name
        keep(self.milliseconds, name, (time.perf_counter() - began) * 1000)


def keep(figures: dict[str, float], name: str, value: float) -> None:
    figures[name] = min(value, figures.get(name, value))
