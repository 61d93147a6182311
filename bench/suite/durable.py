"""Decisions that are on disk before their answer, with 32 callers, beside SQLite with a row in each commit."""

import statistics
from collections.abc import Iterator

from . import api
from .harness import ASSENT, PROBE, UNLIMITED, Row, project

CONTRACT = '[autonomy_boundary]\nmay_call = ["tracker.*", "echo.*"]\n' + UNLIMITED


def rows() -> Iterator[Row]:
    rounds = [(in_process("sqlite"), in_process("decisions"), over_http()) for _ in range(3)]
    theirs, inside, outside = map(statistics.median, zip(*rounds, strict=True))
    yield Row("Durable decisions, 32 callers, in process", inside, "SQLite", theirs, "/s", at_least=5)
    yield Row("The same, over HTTP", outside, "SQLite", theirs, "/s", at_least=2)


def in_process(job: str) -> float:
    with project() as work:
        return float(work.run([PROBE, job, work.scratch / job]))


def over_http() -> float:
    with project() as work:
        work.trust(CONTRACT)
        person, agent = (
            work.run([ASSENT, kind, "add", name]).strip() for kind, name in (("person", "a"), ("agent", "b"))
        )
        with api.serving(work):
            allowed, seconds = api.decide(work, {api.PORT: 32}, [("", agent, api.instruct(person))])
        assert work.allowed("tool") >= allowed
    return allowed / seconds
