"""Many actions of mixed kinds in one run, and what the supervisor holds as they add up."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from .project import ASSENT, Project

STEPS = 10
# How far the second half may rise above the first: pools of threads and connections come and go.
SLACK = {"kB of its own": 4096, "descriptors": 16, "threads": 8}


class Service(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    do_POST = do_GET


def run(folder: Path, actions: int) -> bool:
    project, service = Project(folder), ThreadingHTTPServer(("127.0.0.1", 0), Service)
    Thread(target=service.serve_forever, daemon=True).start()
    host = f"127.0.0.1:{service.server_port}"
    (project.root / "agent.py").write_text(Path(__file__).with_name("soak_agent.py").read_text())
    project.trust(f"[autonomy_boundary]\nmay_network = ['{host}', 'POST {host}/**']\n[budgets]\nactions = {actions}")
    command, pipe = [ASSENT, "run", "--", "python3", "agent.py", str(service.server_port)], subprocess.PIPE
    done, samples, began = Counter[str](), [], time.monotonic()
    print(f"| Actions | Seconds | {' | '.join(SLACK)} |\n{'|---' * (len(SLACK) + 2)}|")
    with subprocess.Popen(command, cwd=project.root, env=project.env, stdin=pipe, stdout=pipe, text=True) as going:
        assert going.stdin and going.stdout
        for _ in range(STEPS):
            print(actions // STEPS, file=going.stdin, flush=True)
            done.update(json.loads(going.stdout.readline()))
            samples.append(held_by(going.pid))
            figures = [done.total(), round(time.monotonic() - began), *samples[-1]]
            print(f"| {' | '.join(f'{figure:,}' for figure in figures)} |", flush=True)
    assert going.returncode == 0
    assert recorded(project) == {
        ("GET", "act"): done["read"] + done["connect"],
        ("POST", "act"): done["write"],
        ("DELETE", "stop"): done["refused"],
        ("shell", "act"): done["hook"],
        ("start", "act"): 1,
    }, f"the ledger has {recorded(project)} for {done}"
    project.assent("verify")
    early, late = (map(max, zip(*half, strict=True)) for half in (samples[: STEPS // 2], samples[STEPS // 2 :]))
    grown = [what for what, first, last in zip(SLACK, early, late, strict=True) if last > first + SLACK[what]]
    print(f"not flat: {', '.join(grown)}" if grown else f"flat, and every action has its record: {dict(done)}")
    return not grown


def held_by(pid: int) -> tuple[int, int, int]:
    [kilobytes] = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes), len(os.listdir(f"/proc/{pid}/fd")), len(os.listdir(f"/proc/{pid}/task"))


def recorded(project: Project) -> Counter[tuple[str, str]]:
    with subprocess.Popen([ASSENT, "log", "--json"], cwd=project.root, env=project.env, stdout=subprocess.PIPE) as log:
        assert log.stdout
        decisions = (one for one in map(json.loads, log.stdout) if one["event"] == "decision")
        return Counter((one["action"].get("method", one["action"]["kind"]), one["verdict"]) for one in decisions)
