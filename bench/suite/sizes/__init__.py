"""Every command and page at a usual size and at ten times that. The table has the worst; standard error has all."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..harness import Row, figure, project
from . import growth
from .steps import Steps
from .stopwatch import Stopwatch

FACTOR, ROUNDS = 10, 3
FLAT = 2
# Less than this more is noise, whatever the ratio.
NOISE_MILLISECONDS = 3
STARTS = ["`run", "`work"]
CHANGE = ["`run` with a change", "`diff`", "`approvals` of", "`approve`", "`undo`", "`land`", "`discard`", "`/approvals"]
HISTORY = ["`verify", "`replay`", "`audit`", "`suggest`", "`export`", "`backup`", "`restore`", "`move`", "`/insights`"]
LISTS = ["`approvals`", "`/`", "`/approvals"]
DAILY = [Steps.glance, Steps.change]
ALL = [*DAILY, Steps.team]


@dataclass
class Size:
    what: str
    usual: int
    grow: Callable[[Steps, int], None]
    steps: Sequence[Callable[[Steps], None]]
    # How the names begin of those whose job grows with it.
    growing: Sequence[str]
    finally_: Sequence[Callable[[Steps], None]] = ()


SIZES = [
    Size("files in the project", 1000, growth.project_files, [*DAILY, Steps.contract], [*STARTS, *CHANGE, "`drill`"]),
    Size("files in a change", 100, growth.changed_files, DAILY, CHANGE),
    Size("lines in a change", 500, growth.changed_lines, DAILY, CHANGE),
    Size("MB in one file", 2, growth.large_file, [Steps.change], CHANGE),
    Size("commits in a push", 20, growth.commits, [Steps.push], STARTS),
    Size("rules", 100, growth.rules, [*DAILY, Steps.contract], ["`check`", "`allow`", "`trust`", "`drill`", "`sug"]),
    Size("records", 10_000, growth.records, [*ALL, Steps.history], [*HISTORY, "`log`", "`/ledger?"], [Steps.move]),
    Size("runs", 20, growth.runs, DAILY, []),
    Size("held changes", 5, growth.held_changes, DAILY, ["`status`", "`/runs`", *LISTS]),
    Size("open approvals", 25, growth.approvals, ALL, LISTS),
    Size("members", 30, growth.members, ALL, ["`person list`"]),
    Size("open instructions", 100, growth.instructions, ALL, ["`instructions`"]),
]


def rows() -> Iterator[Row]:
    for size in SIZES:
        yield from compare(size)


def compare(size: Size) -> Iterator[Row]:
    with project() as one, project() as other:
        both = Steps(one), Steps(other)
        for steps, count in zip(both, (size.usual, size.usual * FACTOR), strict=True):
            size.grow(steps, count)
        # The two take turns, so that a busy moment falls on both.
        for step in [*size.steps] * ROUNDS + [*size.finally_]:
            for steps in both:
                step(steps)
    usual, large = (steps.watch for steps in both)
    title, before = f"{size.usual * FACTOR:,} {size.what}", f"at {size.usual:,}"
    show_all(title, usual, large)
    growing = [name for name in large.milliseconds if name.startswith(tuple(size.growing))]
    flat = [name for name in large.milliseconds if name not in growing]
    for names, goal in ((growing, FACTOR), (flat, FLAT)):
        if names:
            name = max(names, key=lambda one: large.milliseconds[one] / (usual.milliseconds[one] + NOISE_MILLISECONDS))
            yield Row(f"{title}: {name}", large.milliseconds[name], before, usual.milliseconds[name], "ms", goal)
    name = max(large.megabytes, key=lambda one: large.megabytes[one] / usual.megabytes[one])
    if large.megabytes[name] > FLAT * usual.megabytes[name]:
        yield Row(f"{title}: memory of {name}", large.megabytes[name], before, usual.megabytes[name], "MB", FACTOR)


def show_all(title: str, usual: Stopwatch, large: Stopwatch) -> None:
    for name in large.milliseconds | large.megabytes:
        kinds = ((usual.milliseconds, large.milliseconds, "ms"), (usual.megabytes, large.megabytes, "MB"))
        pairs = (f"{figure(old[name])} to {figure(new[name])} {unit}" for old, new, unit in kinds if name in old)
        print(f"{title}: {name}: {', '.join(pairs)}", file=sys.stderr)
