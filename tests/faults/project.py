"""A scratch project on small disks of its own, which can be saved, put back and filled."""

import ctypes
import json
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ASSENT = os.environ["ASSENT"]
Row = dict[str, Any]
libc = ctypes.CDLL(None, use_errno=True)
GIT_STATE = "cat .git/HEAD; git for-each-ref; git ls-files --stage; git stash list; find .git -name '*.lock'"


class Project:
    def __init__(self, folder: Path, *, apart: bool = False) -> None:
        """With `apart`, the state folder is on another file system than the project."""
        self.folder, self.root, self.state = folder, folder / "a/project", folder / ("b/state" if apart else "a/state")
        self.home, self.forge = folder / "home", folder / "forge"
        for made in (self.root, self.state, self.home, self.forge):
            made.mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = a\nemail = a@example.com\n[init]\ndefaultBranch = main\n")
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(self.home), "ASSENT_HOME": str(self.state)}

    def attempt(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, cwd=self.root, env=self.env, input="", capture_output=True, text=True, check=False, timeout=300
        )

    def must(self, *command: str, code: int = 0) -> str:
        done = self.attempt(*command)
        assert done.returncode == code, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def assent(self, *words: str, code: int = 0) -> str:
        return self.must(ASSENT, *words, code=code)

    def rows(self, *words: str) -> list[Row]:
        return [json.loads(line) for line in self.assent(*words, "--json").splitlines()]

    def sh(self, script: str) -> str:
        return self.must("sh", "-ec", script)

    def trust(self, contract: str) -> None:
        (self.root / "assent.toml").write_text(contract)
        self.assent("trust")

    def tree(self) -> set[str]:
        """All that the user can see: files, folders, links, modes, refs, the index, the stash and git's locks."""
        seen = set(self.sh(GIT_STATE).splitlines())
        for folder, folders, files in os.walk(self.root):
            folders[:] = [name for name in folders if name != ".git"]
            for path in (Path(folder, name) for name in folders + files):
                mode = path.lstat().st_mode
                content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_text() if stat.S_ISREG(mode) else ""
                seen.add(f"{path.relative_to(self.root)} {mode:o} {content[:40]!r} {hash(content):x}")
        return seen

    def save(self) -> None:
        saved = self.folder / "saved"
        self.sh(f"rm -rf {saved}; mkdir {saved}; cp -a {self.root} {self.state} {self.forge} {saved}")

    def restore(self) -> None:
        places = (self.root, self.state, self.forge)
        copies = "".join(f"; cp -a saved/{place.name} {place}" for place in places)
        removal = f"chmod -R u+rwx {self.state}; rm -rf {' '.join(map(str, places))}"
        subprocess.run(["sh", "-ec", removal + copies], cwd=self.folder, check=True)

    def fill(self, disks: str, spare_pages: int) -> None:
        for disk in disks:
            free = shutil.disk_usage(self.folder / disk).free - spare_pages * 4096
            with (self.folder / disk / "filler").open("wb") as filler:
                # Another process may take or give back some space just now.
                while free > 0 and libc.posix_fallocate(filler.fileno(), ctypes.c_long(0), ctypes.c_long(free)):
                    free -= 4096

    def make_room(self) -> None:
        for filler in self.folder.glob("?/filler"):
            filler.unlink()


@contextmanager
def on_small_disks(folder: Path, *, apart: bool) -> Iterator[Project]:
    disks = [folder / "a", folder / "b"]
    for disk in disks:
        disk.mkdir(parents=True)
        mount(disk, "size=16m")
    try:
        yield Project(folder, apart=apart)
    finally:
        for disk in disks:
            libc.umount2(bytes(disk), 2)


def mount(folder: Path, options: str) -> None:
    assert libc.mount(b"tmpfs", bytes(folder), b"tmpfs", 0, options.encode()) == 0, os.strerror(ctypes.get_errno())
