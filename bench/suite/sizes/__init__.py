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
DAILY = [Steps.glance, Steps.change]
CONTRACT = [*DAILY, Steps.contract]
TEAM = [*DAILY, Steps.team]

# How the names begin of the commands and pages whose job grows with something.
CHANGE = ("`run` with a change", "`diff`", "`approvals` of", "`approve`", "`undo`", "`land`", "`discard`")
CHANGE_AND_PAGE = (*CHANGE, "`/approvals")
FILES = ("`run", "`init`", "`drill`", *CHANGE)
RULES = ("`check`", "`allow`", "`trust`", "`drill`", "`suggest`")
COPIES = ("`export`", "`backup`", "`restore`", "`move`")
READINGS = ("`log`", "`diagnose`", "`verify", "`replay`", "`audit`", "`suggest`", "`/insights`", "`/ledger?", "`/runs/ID`")
INBOX = ("`approvals`", "`/`", "`/approvals")


@dataclass
class Size:
    what: str
    usual: int
    grow: Callable[[Steps, int], None]
    steps: Sequence[Callable[[Steps], None]]
    growing: tuple[str, ...]
    once: Sequence[Callable[[Steps], None]] = ()


SIZES = [
    Size("files in the project", 1000, growth.project_files, CONTRACT, FILES, [Steps.drill]),
    Size("files in a change", 100, growth.changed_files, DAILY, CHANGE_AND_PAGE),
    Size("lines in a change", 500, growth.changed_lines, DAILY, CHANGE_AND_PAGE),
    Size("MB in one file", 1, growth.large_file, [Steps.change], CHANGE_AND_PAGE),
    Size("commits in a push", 20, growth.commits, [Steps.push], ("`run",)),
    Size("rules", 100, growth.rules, CONTRACT, RULES, [Steps.drill]),
    Size("records", 10_000, growth.records, [*TEAM, Steps.history], (*COPIES, *READINGS), [Steps.move]),
    Size("runs", 20, growth.runs, DAILY, ()),
    Size("held changes", 5, growth.held_changes, DAILY, ("`status`", "`/runs`", *INBOX)),
    Size("open approvals", 25, growth.approvals, TEAM, INBOX),
    Size("members", 30, growth.members, TEAM, ("`person list`",)),
    Size("open instructions", 100, growth.instructions, TEAM, ("`instructions`",)),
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
        for step in [*size.steps] * ROUNDS + [*size.once]:
            for steps in both:
                step(steps)
    usual, large = (steps.watch for steps in both)
    title, before = f"{size.usual * FACTOR:,} {size.what}", f"at {size.usual:,}"
    show_all(title, usual, large)
    growing = [name for name in large.milliseconds if name.startswith(size.growing)]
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
