"""Runs the chosen groups of rows, or all of them, and prints a Markdown table."""

import sys
import traceback
from collections.abc import Callable, Iterator

from . import brake, decision, durable, gates, hooks, jobs, mcp, postgres, proxy, sizes, startup, volume
from .harness import Row

GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "agent": jobs.agent_rows,
    "cargo": jobs.cargo_rows,
    "npm": jobs.npm_rows,
    "startup": startup.rows,
    "decision": decision.rows,
    "hooks": hooks.rows,
    "proxy": proxy.rows,
    "mcp": mcp.rows,
    "durable": durable.rows,
    "postgres": postgres.rows,
    "gates": gates.rows,
    "brake": brake.rows,
    "volume": volume.rows,
    "sizes": sizes.rows,
}


def main() -> None:
    chosen = sys.argv[1:] or list(GROUPS)
    if unknown := set(chosen) - set(GROUPS):
        sys.exit(f"no such group: {', '.join(unknown)}; choose from {', '.join(GROUPS)}")
    print("| Job | Assent | Compared with | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
    failed = []
    for group in chosen:
        try:
            for row in GROUPS[group]():
                print(row, flush=True)
        except Exception:  # noqa: BLE001 (the other groups still run)
            traceback.print_exc()
            failed.append(group)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


main()
