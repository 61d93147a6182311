"""Every command and page, in steps that leave a project much as they found it."""

import http.client
import itertools
import json
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

from .. import api, database, mcp
from ..harness import ASSENT, UNLIMITED, Project
from ..volume import megabytes
from .stopwatch import Stopwatch, keep

HELD = 75
CONTRACT = """[autonomy_boundary]
may_write = ["**"]
may_read = ["{scratch}/new"]
may_call = ["tracker.*", "mail.*", "echo.*"]
may_push = [{{ repo = "bench.test/shop", branches = ["*"] }}]
[[mandatory_gates]]
name = "human_approval"
when = ["land", "tool"]
if = "action.kind == 'land' || action.name == 'mail.send'"
[[mandatory_gates]]
name = "ci"
attested_by = "ci"
when = ["tool"]
if = "action.name == 'mail.release'"
[review]
capacity = 10000
"""
HOOK = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "a"}
numbers = itertools.count()


class Steps:
    """A small project with two members, and an old run, action and open request, which later records bury."""

    def __init__(self, work: Project) -> None:
        self.work, self.watch, self.new = work, Stopwatch(work), work.scratch / "new"
        self.new.mkdir()
        work.fill(20)
        work.trust(CONTRACT.format(scratch=work.scratch) + UNLIMITED)
        work.commit()
        # What `change` does in the sandbox.
        self.edit = "echo a >> src/p0/m0/f0.py"
        self.person = work.run([ASSENT, "person", "add", "a", "--role", "reviewer"]).strip()
        self.agent = work.run([ASSENT, "agent", "add", "b"]).strip()
        work.run([ASSENT, "agent", "add", "worker"])
        work.run([ASSENT, "person", "add", "ci", "--role", "ci"])
        work.run([ASSENT, "run", "--", "true"])
        self.run = json.loads(work.run([ASSENT, "status", "--json"]).splitlines()[0])["id"]
        with api.serving(work):
            self.instruction = api.instruct(self.person)
            self.action = self.ask("tracker.add")["id"]
            api.post(self.agent, f"/v1/actions/{self.action}/outcome", status="succeeded")
            self.request = self.ask("mail.send")["approval"]

    def ask(self, tool: str) -> dict[str, str]:
        action = {"kind": "tool", "name": tool, "args": {"n": next(numbers)}}
        return dict(api.post(self.agent, "/v1/actions", instruction=self.instruction, action=action))

    def glance(self) -> None:
        for command in ("status", "log -n 20", "pause", "resume", "run -- true"):
            self.watch.assent(command)
        # Stopping the whole project would void its requests.
        self.watch.assent("stop", "--agent", "worker")
        self.watch.assent("resume", "--agent", "worker")
        assert self.request in self.watch.assent("approvals")
        self.watch.assent("trace", self.action)
        self.watch.assent("trace", self.request, note="of an open request")
        self.watch.assent("log", self.run, note="of an old run")
        self.watch.assent("diagnose", self.run)

    def team(self) -> None:
        timed, name = self.watch.assent, f"m{next(numbers)}"
        for kind in ("person", "agent"):
            timed(f"{kind} add", kind + name)
            timed(f"{kind} list")
            timed(f"{kind} remove", kind + name)
        timed("instructions revoke", find(r"i\d+", timed("instruct", "worker", "go")))
        timed("instruct", "worker", "go")
        timed("work", "--once", "worker", "--", "true")
        timed("credential add", name, "--host", "bench.test", "--from-env", "TOKEN")
        timed("credential remove", name)
        timed("accept", f"{next(numbers):016x}")
        timed("attest", "ci", "0" * 40, "pass")
        timed("receipt", self.action)
        for command in ("instructions", "tools", "key", "key rotate", "checkpoint"):
            timed(command)
        hello = mcp.message(id=0, method="initialize", params=mcp.HELLO).decode()
        timed("mcp", "--name", "echo", "--", *mcp.SERVER, stdin=hello + "\n")
        inside = "assent hook claude && assent report blocked --limitation a --next-action b"
        timed("run", "--", "sh", "-c", inside, stdin=json.dumps(HOOK), code=HELD, note="with `hook` and `report`")

    def change(self) -> None:
        timed = self.watch.assent
        request = find(r"q\d+", timed("run", "--", "sh", "-ec", self.edit, code=HELD, note="with a change"))
        timed("diff")
        timed("status", note="with a change")
        timed("approvals", request, note="of a change")
        self.pages(request)
        timed("approve", request)
        timed("undo")
        timed("reject", find(r"q\d+", timed("land", code=HELD)))
        timed("discard")

    def pages(self, request: str) -> None:
        """Each is the first visit to a new server."""
        pages = {
            "/": "/",
            "/approvals/ID": f"/approvals/{request}",
            "/approvals/ID/diff": f"/approvals/{request}/diff",
            "/runs": "/runs",
            "/runs/ID": f"/runs/{self.run}",
            "/ledger": "/ledger",
            "/ledger?text=": "/ledger?text=absent",
            "/ledger/N": f"/ledger/{self.action[1:]}",
            "/trace/ID": f"/trace/{self.action}",
            "/insights": "/insights",
        }
        command, pipe = [str(ASSENT), "serve", "--listen", str(api.PORT)], subprocess.PIPE
        with subprocess.Popen(command, cwd=self.work.root, env=self.work.env, stdout=pipe, stderr=pipe) as server:
            try:
                with self.watch.timing("`serve`"):
                    assert server.stdout and server.stdout.readline()
                self.watch.assent("console")
                self.visit(pages)
                keep(self.watch.megabytes, "the console", megabytes(server.pid))
            finally:
                server.terminate()

    def visit(self, pages: dict[str, str]) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", api.PORT)) as browser:
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            browser.request("POST", "/sign-in", f"token={self.person}", form)
            with browser.getresponse() as answer:
                cookie = {"Cookie": answer.headers["Set-Cookie"].split(";")[0]}
                answer.read()
            for name, path in pages.items():
                with self.watch.timing(f"`{name}`"):
                    browser.request("GET", path, headers=cookie)
                    answer = browser.getresponse()
                    assert answer.read() and answer.status == 200, (path, answer.status)

    def contract(self) -> None:
        timed = self.watch.assent
        timed("check")
        timed("decide", stdin='{"kind":"write","path":"src/a.py"}\n')
        timed("allow", "may_network", f"h{next(numbers)}.test")
        path = self.work.root / "assent.toml"
        text = path.read_text()
        path.unlink()
        timed("init")
        path.write_text(text)
        timed("trust")
        timed("suggest")

    def drill(self) -> None:
        self.watch.assent("drill", code=1)

    def history(self) -> None:
        timed, copies = self.watch.assent, self.work.scratch / "copies"
        copies.mkdir()
        for command in ("log", "verify", "replay", "audit", "suggest"):
            timed(command)
        timed("export", copies / "bundle")
        timed("verify --bundle", copies / "bundle")
        timed("backup", copies / "backup")
        home = self.work.env["ASSENT_HOME"]
        self.work.env["ASSENT_HOME"] = str(copies / "state")
        timed("restore", copies / "backup")
        self.work.env["ASSENT_HOME"] = home
        shutil.rmtree(copies)

    def move(self) -> None:
        """Only once for each project: the ledger stays in the database."""
        with database.running():
            self.watch.assent("move", "--database", database.URL)
            self.watch.assent("projects", "--database", database.URL)
            for command in ("status", "log -n 20", "verify"):
                self.watch.assent(command, note="on PostgreSQL")

    def push(self) -> None:
        remote: Path = self.work.scratch / "shop"
        self.work.run(["git", "init", "-q", "--bare", remote])
        self.work.run(["git", "push", "-q", remote, "base:refs/heads/main"])
        self.watch.assent(
            "run", "--", "git", "push", "-q", "git@bench.test:shop", "HEAD:refs/heads/a", note="with a push"
        )
        assert self.work.run(["git", "-C", remote, "rev-parse", "a"]) == self.work.run(["git", "rev-parse", "HEAD"])
        shutil.rmtree(remote)


def find(pattern: str, text: str) -> str:
    found = re.findall(rf"\b{pattern}\b", text)
    assert found, text
    return str(found[-1])
