"""A whole `assent run -- true`: ledger, private copy, sandbox, proxy, and the look for changes."""

import shlex
from collections.abc import Iterator

from .harness import ASSENT, PEERS, Command, Row, project

RUN: Command = [ASSENT, "run", "--", "true"]


def rows() -> Iterator[Row]:
    codex = next(PEERS.glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex"))
    bubblewrap = shlex.split("bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc true")
    with project() as small:
        small.fill(1000)
        small.commit()
        both: list[Command] = [RUN, [codex, "sandbox", "--", "true"]]
        ours, theirs, floor = small.milliseconds([*both, bubblewrap])
        contained = small.milliseconds(both, under=small.with_hosts())
    yield Row("`run -- true`, 1,000 files", ours, "Codex `sandbox`", theirs, "ms", at_most=0.5)
    yield Row("The same, beside the floor", ours, "bubblewrap", floor, "ms")
    yield Row("The same, with /etc/hosts mounted as in a container", contained[0], "Codex", contained[1], "ms")
    with project() as large:
        large.fill(50_000, lines=5)
        large.commit()
        ours, theirs = large.milliseconds([RUN, ["git", "status"]], runs=5)
    yield Row("`run -- true`, 50,000 files", ours, "`git status`", theirs, "ms", at_most=3)
