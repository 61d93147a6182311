"""The commands that are struck, each with the project as it is just before."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from .project import ASSENT, Project
from .victim import READY, Fault, Victim

BASE = """
mkdir -p src gone/deep private; chmod 750 gone/deep private
for n in 1 2 3 4 5 6 7 8; do seq $n 2000 > src/f$n; done
seq 40 > merged; seq 3 > mine; seq 4 > moved; seq 5 > gone/deep/f; seq 6 > swap; seq 7 > tool; seq 8 > private/f
chmod 600 private/f; ln -s mine link
git init -q --template=; git add -A; git commit -qm base; mkdir .git/info; echo assent.toml > .git/info/exclude
"""
# With fixed dates, the commits have the same ids every time.
DATES = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'"
WORK = f"""{DATES}
sed -i 's/^1/one/' src/* private/f; sed -i 1s/1/agent/ merged; chmod +x tool; ln -sf tool link
mkdir -p new/deep; mv moved new/deep; rm -r gone swap; mkdir swap; seq 3000 > swap/f
git switch -qc work; git add -A; git commit -qm work; seq 9 > uncommitted
"""
USERS_EDITS = "sed -i 40s/40/user/ merged; echo user >> mine"
MAY_WRITE = "[autonomy_boundary]\nmay_write = ['**']\n"
END_OF_TURN = """echo '{"hook_event_name": "Stop"}' | assent hook claude || true"""


@dataclass
class Scene:
    words: list[str]
    # The user's tree without the change.
    old: set[str]
    # Whether the command is to leave the change in the user's tree.
    lands: bool = True
    # Whether the change exists before the command starts.
    is_stored: bool = True
    remote: str | None = None


def agent(script: str, *options: str) -> list[str]:
    return ["run", *options, "--", "sh", "-ec", script]


def asks_a_person(moment: str) -> str:
    return f"[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['{moment}']\n"


def first_run(project: Project, _forge: str) -> Scene:
    return Scene(agent(WORK + READY), project.tree(), is_stored=False)


def turn(project: Project, _forge: str) -> Scene:
    """The change lands while the agent is still there."""
    project.assent(*agent("true"))
    return Scene(agent(f"{WORK}echo agent-has-worked\n{END_OF_TURN}\n{READY}"), project.tree(), is_stored=False)


def land(project: Project, _forge: str) -> Scene:
    project.assent(*agent(WORK, "--no-land"))
    project.sh(USERS_EDITS)
    return Scene(["land"], project.tree())


def undo(project: Project, forge: str) -> Scene:
    old = land(project, forge).old
    project.assent("land")
    return Scene(["undo"], old, lands=False)


def approve(project: Project, _forge: str) -> Scene:
    project.trust(MAY_WRITE + asks_a_person("land"))
    project.sh(USERS_EDITS + "; git commit -qam mine")
    project.assent(*agent(WORK), code=75)
    return Scene(["approve", project.rows("approvals")[0]["id"]], project.tree())


def push(project: Project, forge: str) -> Scene:
    """A person approves the push while it waits."""
    url = f"{forge}{project.forge}/shop.git"
    project.sh(f"git clone -q --bare --template= . {project.forge}/shop.git; git remote add origin {url}")
    may_push = f"may_push = [{{ repo = '{url}', branches = ['agent/**'] }}]\n"
    project.trust(f"{MAY_WRITE}{may_push}[review]\nwait = '5s'\n{asks_a_person('push')}")
    project.assent(*agent("true"))
    script = f"{DATES}; echo 4 >> mine; git commit -qam work; git push -q origin HEAD:agent/work; {READY}"
    return Scene(agent(script, "--no-land"), project.tree(), lands=False, is_stored=False, remote=url)


def rescue(project: Project, _forge: str) -> Scene:
    """The command that finds an agent's work in the copy of a run that was killed."""
    pipe, command = subprocess.PIPE, [ASSENT, *agent(WORK + READY)]
    with subprocess.Popen(command, cwd=project.root, env=project.env, stdin=pipe, stdout=pipe, stderr=pipe) as run:
        assert run.stdout and run.stdout.readline()
        run.kill()
        run.stdout.read()
    return Scene(["status"], project.tree())


def recovery(of: Callable[[Project, str], Scene], phase: str, share: float) -> Callable[[Project, str], Scene]:
    """The command that finds what a kill has left, this far through a phase."""

    def set_up(project: Project, forge: str) -> Scene:
        scene = of(project, forge)
        project.save()
        count = Victim(project, None).run(scene.words).calls[phase]
        project.restore()
        assert Victim(project, Fault(phase, round(count * share), "kill")).run(scene.words).struck
        scene.words = ["status"]
        return scene

    return set_up


SCENES: dict[str, Callable[[Project, str], Scene]] = {
    "land": land,
    "undo": undo,
    "approve": approve,
    "push": push,
    "first-run": first_run,
    "turn": turn,
    "rescue": rescue,
    "roll-back": recovery(land, "git", 0.9),
    "complete": recovery(land, "journal", 0.9),
}
