"""A team's server on PostgreSQL: durable decisions with 32 callers, and what a machine under that server pays."""

import re
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from . import api, database, durable, mcp
from .harness import ASSENT, Project, Row, project

CALLERS, MANY = 32, 16


def rows() -> Iterator[Row]:
    with database.running(), project() as server:
        server.env["ASSENT_DATABASE"] = database.URL
        (server.scratch / "contract.toml").write_text(durable.CONTRACT)
        yield from decisions(server)
        yield from remote(server)


def decisions(server: Project) -> Iterator[Row]:
    shapes = [(1, 1), (1, 3), (MANY, 1), (MANY, 3)]
    rounds = [
        [durable.in_process("sqlite"), pgbench(server, 1), pgbench(server, CALLERS)]
        + [per_second(server, f"r{number}", *shape) for shape in shapes]
        for number in range(3)
    ]
    sqlite, alone, together, one, one_on_three, many, many_on_three = map(statistics.median, zip(*rounds, strict=True))
    yield Row("Durable decisions on PostgreSQL, 32 callers, over HTTP", one, "pgbench", alone, "/s", at_least=2)
    yield Row("The same, beside the local store's peer", one, "SQLite", sqlite, "/s")
    yield Row("The same, beside rows that need no order", one, "pgbench, 32 clients", together, "/s")
    yield Row("The same, through 3 replicas", one_on_three, "pgbench", alone, "/s")
    yield Row(f"The same, over {MANY} projects", many, "pgbench", alone, "/s")
    yield Row(f"The same, over {MANY} projects and 3 replicas", many_on_three, "pgbench", alone, "/s")


def pgbench(work: Project, clients: int) -> float:
    """Each commit inserts one row of 400 bytes."""
    table = "DROP TABLE IF EXISTS rows; CREATE TABLE rows (id bigserial PRIMARY KEY, body text NOT NULL)"
    work.run([database.program("psql"), "-Xq", "-c", table, database.URL])
    script = work.scratch / "insert.sql"
    script.write_text("INSERT INTO rows (body) VALUES (repeat('x', 400));\n")
    options = ["--no-vacuum", "--protocol=prepared", "--time=2", f"--client={clients}", f"--file={script}"]
    [rate] = re.findall(r"tps = ([\d.]+)", work.run([database.program("pgbench"), *options, database.URL]))
    return float(rate)


def per_second(server: Project, prefix: str, projects: int, replicas: int) -> float:
    names = [f"{prefix}-{projects}-{replicas}-{number}" for number in range(projects)]
    tokens = {name: add(server, name) for name in names}
    callers = {api.PORT + number: len(range(number, CALLERS, replicas)) for number in range(replicas)}
    with ExitStack() as stack:
        processes = [stack.enter_context(api.serving(server, port)) for port in callers]
        targets = [
            (f"/p/{name}", agent, api.instruct(person, f"/p/{name}")) for name, (person, agent) in tokens.items()
        ]
        allowed, seconds = api.decide(server, callers, targets)
        # What was acknowledged must not depend on a replica's orderly end.
        for process in processes:
            process.kill()
    logs = (server.run([ASSENT, "log", "--json", "--project", name]) for name in names)
    assert sum(log.count('"verdict":"act"') for log in logs) >= allowed
    for name in names:
        server.run([ASSENT, "verify", "--project", name])
    # Replicas open every project, and later rounds should not carry this one's.
    tables = "assent_projects, assent_chunks, assent_snapshots"
    server.run([database.program("psql"), "-Xq", "-c", f"TRUNCATE {tables}", database.URL])
    return allowed / seconds


def add(server: Project, name: str) -> tuple[str, str]:
    """A new project, and the tokens of its admin and its agent."""
    person = server.run(
        [ASSENT, "projects", "add", name, "--contract", server.scratch / "contract.toml", "--admin", "a"]
    )
    return person.strip(), server.run([ASSENT, "agent", "add", "b", "--project", name]).strip()


def remote(server: Project) -> Iterator[Row]:
    add(server, "shop")
    runner = server.run([ASSENT, "person", "add", "c", "--role", "runner", "--project", "shop"]).strip()
    with api.serving(server), checkout() as alone, checkout() as machine:
        alone.trust(durable.CONTRACT)
        machine.env["ASSENT_TOKEN"] = runner
        machine.run([ASSENT, "connect", f"http://127.0.0.1:{api.PORT}/p/shop"])
        ours, theirs = (work.milliseconds([[ASSENT, "run", "--", "true"]])[0] for work in (machine, alone))
        yield Row("`run -- true` under that server, 1,000 files", ours, "local", theirs, "ms")
        direct = mcp.without_gateway()
        ours, theirs = (mcp.through(work, mcp.ASSENT_MCP, "write") - direct for work in (machine, alone))
        assert machine.allowed("tool") == mcp.CALLS
        yield Row("Latency added to an MCP call with a durable record there", ours, "local", theirs, "µs")


@contextmanager
def checkout() -> Iterator[Project]:
    with project() as work:
        work.fill(1000)
        work.commit()
        yield work
