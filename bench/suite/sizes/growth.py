"""The ways in which a project grows. Each function brings a small one to a size."""

import random
import subprocess

from .. import api
from ..harness import ACTORS, ASSENT, source
from .steps import HELD, Steps


def project_files(steps: Steps, count: int) -> None:
    steps.work.fill(count, lines=5)
    steps.work.commit()


def changed_files(steps: Steps, count: int) -> None:
    rng = random.Random(count)
    for number in range(count):
        (steps.new / f"f{number}.py").write_text(source(rng, 30))
    steps.edit = f"cp -r {steps.new} added"


def changed_lines(steps: Steps, count: int) -> None:
    """Every fifth line of a source file and of a test file."""
    (steps.work.root / "long.py").write_text(source(random.Random(count), count * 5 // 2))
    tests = (f"def test_{n}():\n    a = f({n})\n    assert a == {n}\n\n# {n}\n" for n in range(count // 2))
    (steps.work.root / "test_long.py").write_text("".join(tests))
    steps.work.commit()
    steps.edit = "sed -i '0~5s/$/ # a/' long.py test_long.py"


def large_file(steps: Steps, megabytes: int) -> None:
    rows = (f"{n:08},item-{n * 7919 % 10**6:06},{n % 997:03},a plain row of data\n" for n in range(megabytes * 22_222))
    (steps.new / "large.csv").write_text("".join(rows))
    steps.edit = f"cp {steps.new}/large.csv ."


def commits(steps: Steps, count: int) -> None:
    work, rng = steps.work, random.Random(count)
    work.run(["git", "tag", "base"])
    branch = work.run(["git", "symbolic-ref", "HEAD"]).strip()
    stream = f"reset {branch}\nfrom refs/tags/base\n"
    for number in range(count):
        text = source(rng, 30)
        stream += f"commit {branch}\ncommitter a <a@example.com> {1_700_000_000 + number} +0000\ndata 1\na\n"
        stream += f"M 644 inline src/c{number // 20}/f{number}.py\ndata {len(text)}\n{text}\n"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=work.root, env=work.env, input=stream.encode(), check=True)
    work.run(["git", "reset", "-q", "--hard"])
    # In place of ssh: runs the remote command here.
    ssh = work.scratch / "ssh"
    ssh.write_text(f'#!/bin/sh\nfor last; do :; done\ncd {work.scratch} && eval "$last"\n')
    ssh.chmod(0o755)
    work.env["GIT_SSH_COMMAND"] = str(ssh)


def rules(steps: Steps, count: int) -> None:
    """A fifth each of paths to write, forbidden paths, hosts, tools and commands."""

    def listed(shape: str) -> str:
        return "".join(f'"{shape.format(number)}", ' for number in range(count // 5))

    text = (steps.work.root / "assent.toml").read_text()
    text = text.replace("may_write = [", f"may_write = [{listed('src/a{}/**')}")
    more = f"never = [{listed('private{}/*.key')}]\nnever_run = [{listed('tool{} destroy')}]\n"
    more += f"may_network = [{listed('POST h{}.example.com/v1/**')}]\n"
    steps.work.trust(text.replace("may_call = [", f"{more}may_call = [{listed('server{}.read_*')}"))


def records(steps: Steps, count: int) -> None:
    with api.serving(steps.work):
        load = ["wrk", "-t1", "-c32", "-d120s", "-s", str(ACTORS / "fill.lua"), f"http://127.0.0.1:{api.PORT}"]
        steps.work.run([*load, "--", steps.agent, steps.instruction, str(count)])


def runs(steps: Steps, count: int) -> None:
    for _ in range(count):
        steps.work.run([ASSENT, "run", "--", "true"])


def held_changes(steps: Steps, count: int) -> None:
    for number in range(count):
        steps.work.run(["sh", "-c", f'"$0" run -- touch held{number}; [ $? = {HELD} ]', ASSENT])


def approvals(steps: Steps, count: int) -> None:
    with api.serving(steps.work):
        for _ in range(count):
            assert steps.ask("mail.send")["verdict"] == "escalate"


def members(steps: Steps, count: int) -> None:
    for number in range(count):
        steps.work.run([ASSENT, "person", "add", f"reviewer-{number}", "--role", "reviewer"])


def instructions(steps: Steps, count: int) -> None:
    with api.serving(steps.work):
        for _ in range(count):
            api.instruct(steps.person)
