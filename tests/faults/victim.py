"""Runs one command of Assent's, and strikes at one of its system calls."""

import errno
import os
import re
import select
import socket
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from .calls import Call, answer, hold_my_calls, receive
from .project import ASSENT, Project

PATIENCE = 120
ERRORS = {"EIO": errno.EIO, "ENOSPC": errno.ENOSPC}
# An agent says this when its work is done, and then lives until it is answered or killed.
READY = "echo agent-is-ready; read answer"


@dataclass(frozen=True)
class Fault:
    """Strikes at the call with this number among those of its phase."""

    phase: str
    number: int
    # `kill`, `fail` once, `break` for the rest of the command, or `fill`.
    kind: str
    error: str = "EIO"
    disks: str = "ab"
    spare_pages: int = 0


@dataclass
class Ending:
    code: int = 0
    output: str = ""
    calls: Counter[str] = field(default_factory=Counter)
    struck: Call | None = None


class Victim:
    def __init__(self, project: Project, fault: Fault | None) -> None:
        self.project, self.fault, self.ending = project, fault, Ending()
        self.workspace = next(project.state.glob("projects/*/workspace"), None)
        self.approver: subprocess.Popen[bytes] | None = None
        self.is_answered = False

    def run(self, words: list[str]) -> Ending:
        """Returns once every process that the command started has ended."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.child = subprocess.Popen(
                [ASSENT, *words],
                cwd=self.project.root,
                env=self.project.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                preexec_fn=lambda: socket.send_fds(theirs, [b"."], [hold_my_calls()]),  # noqa: PLW1509 (no threads)
            )
            [listener] = socket.recv_fds(ours, 1, 1)[1]
        with self.child:
            try:
                self.serve(listener)
            finally:
                os.close(listener)
                self.child.kill()
        if self.approver:
            self.approver.wait()
        self.ending.code = self.child.returncode
        return self.ending

    def serve(self, listener: int) -> None:
        assert self.child.stdout
        poll, waited_for = select.poll(), {listener, self.child.stdout.fileno()}
        for descriptor in waited_for:
            poll.register(descriptor, select.POLLIN)
        deadline = time.monotonic() + PATIENCE
        while waited_for:
            stuck = "the command hangs" if self.child.poll() is None else "a process has outlived the supervisor"
            assert time.monotonic() < deadline, f"{stuck}:\n{self.ending.output}"
            for descriptor, events in poll.poll(100):
                if not events & select.POLLIN:
                    poll.unregister(descriptor)
                    waited_for.remove(descriptor)
                elif descriptor != listener:
                    self.hear(os.read(descriptor, 1 << 16).decode(errors="replace"))
                elif call := receive(listener):
                    answer(listener, call, self.judge(call))

    def hear(self, text: str) -> None:
        """Plays the person. Once the supervisor has been killed, nothing helps the agent to end."""
        self.ending.output += text
        if self.ending.struck and self.fault and self.fault.kind == "kill":
            return
        if "agent-is-ready" in self.ending.output and not self.is_answered and self.child.stdin:
            self.is_answered = True
            with suppress(BrokenPipeError):
                self.child.stdin.write(b"\n")
        if not self.approver and (asked := re.search(r"waits for you: assent approve (\w+)\n", self.ending.output)):
            project, quiet = self.project, subprocess.DEVNULL
            command = [ASSENT, "approve", asked[1]]
            self.approver = subprocess.Popen(command, cwd=project.root, env=project.env, stdin=quiet, stderr=quiet)

    def judge(self, call: Call) -> int:
        """The error that the call gets, or 0."""
        phase, fault, ending = self.phase_of(call), self.fault, self.ending
        # A lock that git itself cannot remove is left to the user, as git's message says.
        is_unlocking = phase == "git" and call.name.startswith("unlink") and call.target.endswith(".lock")
        if not phase or is_unlocking:
            return 0
        ending.calls[phase] += 1
        if fault and ending.struck:
            return ERRORS[fault.error] if fault.kind == "break" and phase != "network" else 0
        if not fault or (phase, ending.calls[phase]) != (fault.phase, fault.number):
            return 0
        ending.struck = call
        if fault.kind == "kill":
            self.child.kill()
        elif fault.kind == "fill":
            self.project.fill(fault.disks, fault.spare_pages)
        else:
            return ERRORS[fault.error]
        return 0

    def phase_of(self, call: Call) -> str | None:
        """From what the call changes, and from how far a landing's journal has come."""
        project = self.project
        if call.target.startswith("socket:"):
            return "network" if os.path.exists(f"/proc/{self.child.pid}/task/{call.thread}") else None
        if call.target.startswith(f"{project.root}/.git"):
            return "git"
        if call.target.startswith(str(project.root)):
            return "files"
        if not call.target.startswith(str(project.state)):
            return None
        if re.search(r"/ledger(/|$)", call.target):
            return "ledger"
        is_moving = "/journal" in call.target or (self.workspace and any(self.workspace.glob("journal*")))
        return "journal" if is_moving else "store"
