"""See docs/faults.md. `scripts/faults` starts this in mount and network namespaces of its own."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from . import clock, points, soak
from .project import libc, mount
from .scenes import SCENES

PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/faults")
    parts = parser.add_subparsers(dest="part", required=True)
    struck = parts.add_parser("points", help="kill, fail writes and fill the disk at seeded points")
    struck.add_argument("--kills", type=int, default=1000)
    struck.add_argument("--others", type=int, default=100, help="points for each of fail, break and fill")
    struck.add_argument("--seed", type=int, default=1)
    struck.add_argument("--scene", action="append", choices=list(SCENES))
    struck.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parts.add_parser("clock", help="move the clock")
    parts.add_parser("soak", help="many actions in one run").add_argument("--actions", type=int, default=1_000_000)
    asked = parser.parse_args()

    # This process keeps its right to mount, and Assent does not inherit it.
    libc.prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        if asked.part == "soak":
            sys.exit(not soak.run(folder, asked.actions))
        mount(folder, "size=1g")
        try:
            if asked.part == "clock":
                sys.exit(not clock.run(folder))
            wanted = {"kill": asked.kills, **dict.fromkeys(["fail", "break", "fill"], asked.others)}
            sys.exit(not points.run(folder, asked.scene or list(SCENES), wanted, asked.seed, asked.jobs))
        finally:
            libc.umount2(bytes(folder), 2)


if __name__ == "__main__":
    main()
