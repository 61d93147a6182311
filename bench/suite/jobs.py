"""Whole jobs, with and without Assent. Each side has a project of its own, so neither spoils the other's caches."""

import json
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from .harness import ASSENT, PEERS, Command, Project, Row, project

CHECKOUT = Path(__file__).resolve().parents[2]
MOCK_MODEL = CHECKOUT / "crates/cli/tests/it/support/mock_model.py"
RUN: Command = [ASSENT, "run", "--"]
STEPS = 200
# Hosted models take longer than this over an answer.
MODEL_SECONDS = 1
CLAUDE = ["claude", "-p", "do the task"]
# As under Assent, it is an ordinary user and asks for no permission.
ALONE = ["unshare", "--map-user=1000", "--map-group=1000", *CLAUDE, "--permission-mode", "bypassPermissions"]
EMPTY_HOOK = [{"hooks": [{"type": "command", "command": "true"}]}]
HOOKED = [*ALONE, "--settings", json.dumps({"hooks": {"PreToolUse": EMPTY_HOOK, "PostToolUse": EMPTY_HOOK}})]


def agent_rows() -> Iterator[Row]:
    with project() as guarded, project() as bare:
        for work in (guarded, bare):
            work.fill(1000)
            work.commit()
            work.env |= {
                "PATH": f"{CHECKOUT}/.tools/agents/node_modules/.bin:{work.env['PATH']}",
                "ANTHROPIC_API_KEY": "dummy",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
        sides = [partial(drive, guarded, 8080, [*RUN, *CLAUDE]), partial(drive, bare, 8081, ALONE)]
        in_turns(sides, rounds=1)
        assert guarded.allowed("shell") == STEPS * 4 // 10
        instant, alone, hooked = in_turns([*sides, partial(drive, bare, 8081, HOOKED)], rounds=3)
        # Both mostly wait, so they can do it at the same time.
        with ThreadPoolExecutor() as pool:
            ours, theirs = pool.map(lambda side: side(delay=MODEL_SECONDS), sides)
    yield Row(f"Claude Code, {STEPS} steps, {MODEL_SECONDS} s for each answer", ours, "alone", theirs, "s", 1.05)
    yield Row("The same, with a model that takes no time", instant, "alone", alone, "s", at_most=1.05)
    yield Row("The same, beside the floor", instant, "with empty hooks", hooked, "s")


def drive(work: Project, port: int, agent: Command, delay: float = 0) -> float:
    """Seconds for one task. Its edits are checked, and then taken back."""
    script = work.scratch / "script.json"
    script.write_text(json.dumps([step | {"delay": delay} for step in task(work.root)]))
    work.env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{port}"
    with work.serving(["python3", MOCK_MODEL, script, f"--port={port}"], port):
        took = seconds(work, agent)
    assert len(work.run(["git", "status", "--porcelain", "-uall"]).splitlines()) == STEPS * 3 // 10
    work.run(["sh", "-c", "git checkout -q . && git clean -qfd"])
    return took


def task(root: Path) -> Iterator[dict[str, Any]]:
    """Of every ten steps, four are commands, three read a file, two edit one and one writes a new one."""

    def shell(command: str) -> dict[str, Any]:
        return {"tool": "Bash", "input": {"command": command}}

    for number in range(STEPS // 10):
        folder = root / f"src/p0/m{number}"
        files, new = sorted(folder.glob("*.py"))[:3], folder / "helper.py"
        yield shell(f"grep -rn 'def price_cache(order' src/p0 | head; ls {folder}")
        for file in files:
            yield {"tool": "Read", "input": {"file_path": str(file)}}
        for file in files[:2]:
            old = "".join(file.read_text().splitlines(keepends=True)[:3])
            yield {
                "tool": "Edit",
                "input": {"file_path": str(file), "old_string": old, "new_string": f"# Checked.\n{old}"},
            }
        yield {"tool": "Write", "input": {"file_path": str(new), "content": f"print({number} * 2)\n"}}
        yield shell(f"python3 {new}")
        yield shell("git status --short | tail")
        yield shell(f"git diff {folder}")


def cargo_rows() -> Iterator[Row]:
    build = "cargo build --offline -p assent-core"
    # Each edit is new, so no cache has seen it.
    edit = """echo "pub fn f$(date +%s%N)() {}" >> crates/core/src/text.rs"""
    with project() as guarded, project() as bare:
        for work in (guarded, bare):
            work.env |= {
                "PATH": f"{Path(os.environ['CARGO']).parent}:{work.env['PATH']}",
                "CARGO_HOME": os.environ["CARGO_HOME"],
            }
            sources = [CHECKOUT / name for name in ("Cargo.toml", "Cargo.lock", ".gitignore", "crates", "bench")]
            work.run(["cp", "-a", *sources, "."])
            work.commit()
        bare.run(["sh", "-c", build])
        bare.run(["cp", "-a", "target", guarded.root])
        ours, theirs = both(guarded, bare, f"{edit}; {build} 2>&1 | grep -A1 'Compiling assent-core' | grep Finished")
        assert guarded.run(["git", "diff", "--name-only"]) == "crates/core/src/text.rs\n"
    yield Row("`cargo build` after an edit", ours, "alone", theirs, "s", at_most=1.05)


def npm_rows() -> Iterator[Row]:
    with project() as guarded, project() as bare:
        for work in (guarded, bare):
            shutil.copytree(PEERS / "web/cache", work.scratch / "home/.npm")
            work.run(["cp", PEERS / "web/package.json", PEERS / "web/package-lock.json", "."])
            (work.root / ".gitignore").write_text("node_modules\n")
            work.commit()
        install = "rm -rf node_modules && npm install --offline --no-audit --no-fund && test -x node_modules/.bin/jest"
        ours, theirs = both(guarded, bare, install)
    yield Row("`npm install` from a warm cache", ours, "alone", theirs, "s", at_most=1.05)


def both(guarded: Project, bare: Project, script: str) -> list[float]:
    command = ["sh", "-ec", script]
    sides = [lambda: seconds(guarded, [*RUN, *command]), lambda: seconds(bare, command)]
    in_turns(sides, rounds=2)
    return in_turns(sides, rounds=9)


def in_turns(sides: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    times = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def seconds(work: Project, command: Command) -> float:
    started = time.perf_counter()
    work.run(command)
    return time.perf_counter() - started
