"""Times commands and pages, and keeps the least figures of each."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..harness import ASSENT, Command, Project


@dataclass
class Stopwatch:
    work: Project
    milliseconds: dict[str, float] = field(default_factory=dict)
    megabytes: dict[str, float] = field(default_factory=dict)

    def assent(self, words: str, *more: str | Path, code: int = 0, stdin: str = "", note: str = "") -> str:
        """Runs `assent`, and gives what it printed. Its figures are kept under `words` and `note`."""
        peak, output = self.work.scratch / "peak", self.work.scratch / "output"
        name = f"`{words}` {note}".strip()
        command: Command = ["time", "--quiet", "--format=%M", "--output", peak, ASSENT, *words.split(), *more]
        with output.open("w") as out, self.timing(name):
            done = subprocess.run(
                command,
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
    def timing(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        keep(self.milliseconds, name, (time.perf_counter() - began) * 1000)


def keep(figures: dict[str, float], name: str, value: float) -> None:
    figures[name] = min(value, figures.get(name, value))
