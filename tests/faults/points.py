"""Seeded points in every phase of every scene, and the count of where they fell."""

import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

from . import promises
from .forge import forge
from .project import ASSENT, Project, on_small_disks
from .scenes import BASE, SCENES, Scene
from .victim import ERRORS, Fault, Victim

PHASES = ["ledger", "store", "journal", "files", "git", "network"]
# How often a point is drawn again when the command makes fewer calls than it did without a fault.
DRAWS = 10


@dataclass
class Share:
    """The points of one scene on one layout of disks."""

    folder: Path
    scene: str
    apart: bool
    seed: int
    kinds: list[str]
    # By scene or by kind, and then by phase or by what the user was left with.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)

    def play(self) -> "Share":
        rng = random.Random(f"{self.seed} {self.scene} {self.apart}")
        with forge() as address, on_small_disks(self.folder, apart=self.apart) as project:
            project.sh(BASE)
            scene = SCENES[self.scene](project, address)
            project.save()
            project.restore()
            plain = Victim(project, None).run(scene.words)
            assert plain.code == 0, plain.output
            new = self.tree_with_change(project, scene)
            phases = [phase for phase in PHASES if plain.calls[phase] and (phase != "network" or scene.remote)]
            rng.shuffle(phases)
            # Only a kill means anything on a socket.
            turns = {True: cycle(phases), False: cycle([phase for phase in phases if phase != "network"])}
            for kind in self.kinds:
                phase = next(turns[kind == "kill"])
                for _ in range(DRAWS):
                    error, disks = rng.choice(list(ERRORS)), rng.choice(["a", "b", "ab"]) if self.apart else "a"
                    fault = Fault(
                        phase, rng.randint(1, plain.calls[phase]), kind, error, disks, rng.choice([0, 0, 2, 9])
                    )
                    if self.strike(project, scene, new, fault):
                        break
                else:
                    self.failures.append(f"{self.scene}: no point fell in the phase {phase}")
                    print(self.failures[-1], flush=True)
        print(f"{self.scene}: {len(self.kinds)} points, {len(self.failures)} failures", file=sys.stderr, flush=True)
        return self

    def tree_with_change(self, project: Project, scene: Scene) -> set[str]:
        if not scene.remote and project.tree() == scene.old:
            project.assent("land")
        assert scene.remote or project.tree() != scene.old
        return project.tree()

    def strike(self, project: Project, scene: Scene, new: set[str], fault: Fault) -> bool:
        """Whether the point was reached."""
        project.restore()
        victim, result = Victim(project, fault), "broken"
        try:
            try:
                if not victim.run(scene.words).struck:
                    return False
                if fault.kind == "fill":
                    # Recovery has its first try while the disk is still full.
                    assert project.attempt(ASSENT, "status").returncode in (0, 1), "status crashed on a full disk"
            finally:
                project.make_room()
            result = promises.check(project, scene, new, victim.ending)
        except AssertionError as broken:
            where = f"{self.scene}{', disks apart' if self.apart else ''}: {fault} at {victim.ending.struck}"
            self.failures.append(f"{where}\n  {broken}\n  It printed:\n{victim.ending.output}")
            print(self.failures[-1], flush=True)
        self.counts.update((row, column) for row in self.rows_of(fault) for column in (fault.phase, result, "all"))
        return True

    def rows_of(self, fault: Fault) -> list[str]:
        return [fault.kind, f"kill: {self.scene}"] if fault.kind == "kill" else [fault.kind]


def run(folder: Path, scenes: list[str], wanted: dict[str, int], seed: int, jobs: int) -> bool:
    """Deals the points out over the scenes, and prints where they fell. Says whether every promise held."""
    kinds = [kind for kind, count in wanted.items() for _ in range(count)]
    # Setting a scene up costs a few points' time, so a short run gives each scene only one layout.
    layouts = [(name, apart) for apart in (False, True) for name in scenes]
    if len(kinds) < 10 * len(layouts):
        layouts = [(name, (at + seed) % 2 == 0) for at, name in enumerate(scenes)]
    shares = [
        Share(folder / f"{at}", name, apart, seed, kinds[at :: len(layouts)])
        for at, (name, apart) in enumerate(layouts)
    ]
    with ProcessPoolExecutor(jobs) as pool:
        shares = list(pool.map(Share.play, shares))
    counts = sum((share.counts for share in shares), Counter[tuple[str, str]]())
    columns = [*PHASES, "old", "new", "broken", "all"]
    print(f"| Fault | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for row in [f"kill: {name}" for name in scenes] + list(wanted):
        print(f"| {row} | {' | '.join(str(counts[row, column]) for column in columns)} |")
    missed = [kind for kind, count in wanted.items() if counts[kind, "all"] != count]
    if scenes == list(SCENES) and wanted["kill"] >= len(PHASES) * len(scenes):
        missed += [column for column in [*PHASES, "old", "new"] if not counts["kill", column]]
    if missed:
        print(f"too few points: {', '.join(missed)}")
    return not missed and not any(share.failures for share in shares)
