"""Moves the clock that Assent sees, with libfaketime. The machine's own clock stays as it is."""

import json
import os
import subprocess
import time
import traceback
from datetime import UTC, datetime, timedelta
from pathlib import Path

from .project import ASSENT, Project
from .scenes import MAY_WRITE, agent, asks_a_person

# Noon, so that no case meets midnight by accident.
TODAY = datetime.now(UTC).replace(hour=12, minute=0) + timedelta(days=1)
HOUR, DAY, YEAR = timedelta(hours=1), timedelta(days=1), timedelta(days=365)
CALL = json.dumps({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}})


class Clocked(Project):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.sh("git init -q")
        [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        self.set_clock()
        self.env |= {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(folder / "clock")}
        self.env |= dict.fromkeys(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"], "1")

    def set_clock(self, after_today: timedelta = timedelta()) -> None:
        (self.folder / "next").write_text(f"{(TODAY + after_today).timestamp() - time.time():+.0f}\n")
        (self.folder / "next").rename(self.folder / "clock")

    def ask(self, name: str) -> str:
        self.assent(*agent(f"touch {name}"), code=75)
        return str(self.rows("approvals")[-1]["id"])

    def may_act(self) -> bool:
        code = self.attempt(ASSENT, *agent(f"echo '{CALL}' | assent hook claude")).returncode
        assert code in (0, 77), code
        return code == 0

    def refuses_as_expired(self, request: str) -> None:
        done = self.attempt(ASSENT, "approve", request)
        assert done.returncode == 1 and "expired" in done.stderr, done.stderr


def an_expired_request_does_not_revive(project: Clocked) -> None:
    project.trust(MAY_WRITE + asks_a_person("land"))
    request = project.ask("a")
    project.set_clock(4 * DAY)
    assert not project.rows("approvals")
    project.set_clock(HOUR)
    project.refuses_as_expired(request)
    project.assent("land", code=75)
    project.assent("approve", project.rows("approvals")[0]["id"])


def a_request_made_in_a_false_future_does_not_last_until_then(project: Clocked) -> None:
    project.trust(MAY_WRITE + asks_a_person("land"))
    project.set_clock(10 * YEAR)
    request = project.ask("a")
    project.set_clock()
    project.refuses_as_expired(request)


def a_small_correction_changes_nothing(project: Clocked) -> None:
    project.trust(MAY_WRITE + asks_a_person("land"))
    request = project.ask("a")
    project.set_clock(-timedelta(minutes=1))
    project.assent("approve", request)


def the_hourly_limit_on_approvals_recovers(project: Clocked) -> None:
    project.trust(f"{MAY_WRITE}[review]\nper_hour = 1\n{asks_a_person('land')}")
    project.set_clock(10 * YEAR)
    project.assent("approve", project.ask("a"))
    project.set_clock()
    project.assent(*agent("touch b"), code=75)
    assert not project.rows("approvals"), "the limit was reset"
    project.set_clock(2 * HOUR)
    project.assent("approve", project.ask("c"))


def a_spent_day_stays_spent(project: Clocked) -> None:
    project.trust("[budgets.day]\nactions = 1")
    assert project.may_act()
    for error in (-DAY, -YEAR, DAY, YEAR):
        project.set_clock(error)
        assert project.may_act() == (error > timedelta()), f"with the clock off by {error}"
        project.set_clock()
        assert not project.may_act(), f"once an error of {error} was corrected"


def a_day_spent_in_a_false_future_ends_at_midnight(project: Clocked) -> None:
    project.trust("[budgets.person]\nactions = 1")
    project.set_clock(10 * YEAR)
    assert project.may_act()
    project.set_clock()
    assert not project.may_act()
    project.set_clock(DAY)
    assert project.may_act()


def a_run_keeps_its_wall_time(project: Clocked) -> None:
    project.trust("[budgets]\nwall_time = '3h'")
    script = f"touch work; echo ready; read x; echo '{CALL}' | assent hook claude; echo ready; read x"
    pipe = subprocess.PIPE
    command = [ASSENT, *agent(script)]
    with subprocess.Popen(command, cwd=project.root, env=project.env, stdin=pipe, stdout=pipe, stderr=pipe) as run:
        assert run.stdin and run.stdout
        run.stdout.readline()
        project.set_clock(2 * HOUR)
        os.write(run.stdin.fileno(), b"\n")
        run.stdout.readline()
        # This waits for the ledger's lock, and so for the call's record.
        project.assent("accept", "0" * 16)
        project.set_clock(-YEAR)
        project.assent("status")
        assert 1.9 < project.rows("status")[0]["spent"]["wall_time"] / 3600 < 2.1
        project.set_clock(-YEAR + 1.5 * HOUR)
        assert run.wait(120) == 77
    assert project.rows("status")[0]["status"] == "held"


CASES = [
    an_expired_request_does_not_revive,
    a_request_made_in_a_false_future_does_not_last_until_then,
    a_small_correction_changes_nothing,
    the_hourly_limit_on_approvals_recovers,
    a_spent_day_stays_spent,
    a_day_spent_in_a_false_future_ends_at_midnight,
    a_run_keeps_its_wall_time,
]


def run(folder: Path) -> bool:
    held = True
    for case in CASES:
        project = Clocked(folder / case.__name__)
        try:
            case(project)
            project.assent("verify")
            project.assent("replay")
            print(f"ok      {case.__name__}")
        except (AssertionError, LookupError, subprocess.TimeoutExpired):
            print(f"FAILED  {case.__name__}\n{traceback.format_exc()}")
            held = False
    return held
