"""A client of `assent serve`, and load on it."""

import http.client
import json
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from .harness import ACTORS, ASSENT, Project

PORT = 7411


@contextmanager
def serving(work: Project, port: int = PORT) -> Iterator[subprocess.Popen[bytes]]:
    with work.serving([ASSENT, "serve", "--listen", str(port)], port) as server:
        yield server


def post(token: str, path: str, **body: object) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", PORT)) as connection:
        connection.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {token}"})
        answer = connection.getresponse()
        text = answer.read()
        assert answer.status < 300, text
        return json.loads(text)


def instruct(person: str, base: str = "") -> str:
    return str(post(person, f"{base}/v1/instructions", agent="b", task="bench", text="go")["id"])


def decide(work: Project, callers: dict[int, int], targets: list[tuple[str, str, str]]) -> tuple[int, float]:
    """How many actions were allowed, and in how many seconds. `callers` has the number for each port; they take turns
    over the targets, each a path prefix, an agent's token and its instruction."""
    script = ["-s", str(ACTORS / "decide.lua")]
    arguments = [part for target in targets for part in target]
    loads = [
        subprocess.Popen(
            ["wrk", "-t1", f"-c{count}", "-d3s", *script, f"http://127.0.0.1:{port}", "--", str(port), *arguments],
            env=work.env,
            stdout=subprocess.PIPE,
            text=True,
        )
        for port, count in callers.items()
    ]
    reports = [load.communicate()[0] for load in loads]
    allowed, others, seconds = zip(*(map(float, report.split()[-3:]) for report in reports), strict=True)
    assert not any(others) and all(allowed), reports
    return int(sum(allowed)), max(seconds)
