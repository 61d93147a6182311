"""Checks the licences of the crates that go into the binary. With --notices, also prints their texts."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

# Each lets a binary be passed on under Apache-2.0, with no duty beyond keeping its notice.
ALLOWED = {
    "0BSD",
    "Apache-2.0",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "CC0-1.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Zlib",
}
NOTICE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.(rs|c|h|py)$)", re.IGNORECASE)
RULE = "=" * 79

Package = dict[str, Any]


def is_allowed(expression: str) -> bool:
    """Whether an SPDX expression can be met with allowed licences alone.

    >>> [is_allowed(text) for text in ("MIT OR GPL-3.0", "MIT/Apache-2.0", "(GPL-3.0 OR MIT) AND ISC")]
    [True, True, True]
    >>> [is_allowed(text) for text in ("", "MIT AND GPL-3.0", "(MIT OR ISC) AND GPL-3.0", "MIT WITH Other", "(MIT")]
    [False, False, False, False, False]
    """
    while group := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(group[0], "MIT" if is_allowed(group[1]) else "refused")
    choices = re.split(r" OR |/", expression)
    return any(all(name.strip() in ALLOWED for name in choice.split(" AND ")) for choice in choices)


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def shipped() -> list[Package]:
    """Other people's crates that `assent-cli` is built from on this platform."""
    host = output("rustc", "--print", "host-tuple").strip()
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"))
    packages = {package["id"]: package for package in metadata["packages"]}
    edges = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    found: set[str] = set()
    waiting = [key for key, package in packages.items() if package["name"] == "assent-cli"]
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += [edge["pkg"] for edge in edges[key] if any(use["kind"] != "dev" for use in edge["dep_kinds"])]
    return sorted((packages[key] for key in found if packages[key]["source"]), key=title)


def title(package: Package) -> str:
    return f"{package['name']} {package['version']} ({package['license'] or 'no licence stated'})"


def texts(package: Package) -> list[str]:
    paths = sorted(Path(package["manifest_path"]).parent.rglob("*"))
    files = [path for path in paths if NOTICE_FILE.match(path.name) and path.is_file()]
    authors = ", ".join(package["authors"]) or "its authors"
    stated = f"By {authors}. The crate names its licence, and holds no copy of it."
    return [path.read_text("utf-8", "replace").strip() for path in files] or [stated]


def notices(packages: list[Package]) -> str:
    """Each text stands once, under all the crates that carry it."""
    carriers: dict[str, list[str]] = {}
    for package in packages:
        for text in dict.fromkeys(texts(package)):
            carriers.setdefault(text, []).append(title(package))
    opening = "Assent is built with Rust's standard library (MIT OR Apache-2.0), SQLite (public domain) and these crates."
    sections = ("\n".join([RULE, *titles, RULE, "", text]) for text, titles in carriers.items())
    return "\n\n".join([opening, *sections]) + "\n"


def main() -> None:
    packages = shipped()
    if refused := [title(package) for package in packages if not is_allowed(package["license"] or "")]:
        sys.exit("These licences are not allowed by packaging/licences.py:\n  " + "\n  ".join(refused))
    if sys.argv[1:] == ["--notices"]:
        sys.stdout.buffer.write(notices(packages).encode())
    else:
        print(f"The licences of {len(packages)} crates are allowed.")


if __name__ == "__main__":
    main()
