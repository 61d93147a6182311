"""One run of a million proxied requests: the supervisor's memory, and then `verify` and `export` on its ledger."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from . import mcp, proxy
from .harness import ASSENT, PROBE, Conversation, Project, Row, project

EARLY, LATE = 100_000, 1_000_000


def rows() -> Iterator[Row]:
    with project() as work:
        with work.serving(mcp.MCP_PROXY, mcp.PORT) as peer:
            theirs = megabytes(peer.pid)
        guarded = proxy.set_up(work)["assent"]
        bundle = work.scratch / "bundle"
        with work.serving(proxy.nginx(work), proxy.PORT), work.talking([*guarded, "sh"]) as run:
            sent = send(run, EARLY)
            early, verifier_early = megabytes(run.pid), verifier_megabytes(work)
            work.run([ASSENT, "export", bundle])
            sent += send(run, LATE - sent)
            late, private = megabytes(run.pid), megabytes(run.pid, "RssAnon")
        assert json.loads(work.run([ASSENT, "verify", "--json"]))["records"] >= sent
        yield Row("Supervisor memory, a million actions", late, "limit", 25, "MB", at_most=1)
        yield Row("The same, beside a peer at rest", late, "mcp-proxy", theirs, "MB")
        yield Row("The same at the end, less mapped code", private, "peak", late, "MB")
        yield Row("The peak, as actions add up", late, "100,000 actions", early, "MB", at_most=1.2)
        yield Row("Memory of `verify`", verifier_megabytes(work), "100,000 actions", verifier_early, "MB", at_most=1.2)

        records = bundle / "records.jsonl"
        stored = int(work.run(["sh", "-c", '"$0" log --json | wc -c', ASSENT]))
        exported, floor = records.stat().st_size, float(work.run([PROBE, "sha256", records])) / 1e6
        commands = [[str(ASSENT), "verify"], [str(ASSENT), "verify", "--bundle", str(bundle)]]
        of_ledger, of_bundle = work.milliseconds(commands, runs=3, rounds=1)
        yield Row("`verify`, the ledger", stored / of_ledger / 1e3, "SHA-256", floor, "MB/s", at_least=1 / 3)
        yield Row("`verify`, an export", exported / of_bundle / 1e3, "SHA-256", floor, "MB/s", at_least=1 / 3)
        integrity = sum(file.stat().st_size for file in bundle.iterdir() if file != records)
        yield Row("Integrity bytes in an export", integrity / exported * 100, "limit", 0.86, "%", at_most=1)


def send(run: Conversation, requests: int) -> int:
    """Sends at least this many, a second at a time."""
    sent = 0
    while sent < requests:
        run.tell(f"./load bench.test {proxy.PORT} 32 1 || exit")
        sent += int(json.loads(run.hear())["per_second"])
    return sent


def megabytes(pid: int, field: str = "VmHWM") -> float:
    [kibibytes] = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def verifier_megabytes(work: Project) -> float:
    report = work.scratch / "peak"
    work.run(["time", "--format=%M", "--output", report, ASSENT, "verify"])
    return int(report.read_text()) * 1024 / 1e6
