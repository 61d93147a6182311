"""What has to hold after any fault."""

import signal
from collections import Counter

from .project import ASSENT, Project, Row
from .scenes import Scene, agent
from .victim import Ending


def check(project: Project, scene: Scene, new: set[str], ending: Ending) -> str:
    """Gives `old` or `new`, for the user's tree or the remote. That no process lives on has been seen already."""
    is_signalled = ending.code < 0 and ending.code != -signal.SIGKILL
    assert not is_signalled and "panicked" not in ending.output, f"it crashed: {ending.code}"
    runs = project.rows("status")
    tree = project.tree()
    strays = min(tree ^ scene.old, tree ^ new, key=len)
    assert not strays, f"the tree is torn: {sorted(strays)}"
    assert all(run["status"] != "running" for run in runs), "a dead run is shown as running"
    is_landed = tree != scene.old
    is_pushed = bool(scene.remote and project.sh(f"git ls-remote {scene.remote} agent/work"))
    if ending.code == 0 and scene.words != ["status"]:
        assert (is_landed, is_pushed) == (scene.lands, bool(scene.remote)), "it reported success without its effect"
    records = project.rows("log")
    check_records(records, is_landed=is_landed, is_pushed=is_pushed, is_undo=scene.words == ["undo"])

    is_approval = scene.words[0] == "approve"
    has_work = scene.is_stored or "agent-is-ready" in ending.output or "agent-has-worked" in ending.output
    if is_landed:
        project.assent("undo")
        assert project.tree() == scene.old, "the landing cannot be taken back"
    elif has_work and not scene.remote:
        if not is_approval or project.attempt(ASSENT, *scene.words).returncode != 0:
            land(project)
        assert project.tree() == new, f"work is lost: {sorted(project.tree() ^ new)}"
    project.assent(*agent("echo next > next"), code=75 if is_approval else 0)
    if is_approval:
        land(project)
        check_approvals(project.rows("log"))
    assert (project.root / "next").read_text() == "next\n"
    project.assent("verify")
    project.assent("replay")
    return "new" if is_landed or is_pushed else "old"


def land(project: Project) -> None:
    if project.attempt(ASSENT, "land").returncode != 0:
        asked = project.rows("approvals")
        project.assent(*(["approve", asked[-1]["id"]] if asked else ["land"]))


def check_records(records: list[Row], *, is_landed: bool, is_pushed: bool, is_undo: bool) -> None:
    allowed = [one for one in records if one["event"] == "decision" and one["verdict"] == "act"]
    outcomes = {one["action"]: one["status"] for one in records if one["event"] == "outcome"}
    assert all(one["id"] in outcomes for one in allowed if "holder" in one), "a permit has no outcome"
    check_approvals(records)

    for kind, has_happened in (("land", is_landed or is_undo), ("push", is_pushed)):
        told = {outcomes[one["id"]] for one in allowed if one["action"]["kind"] == kind}
        if has_happened:
            assert told - {"failed"}, f"a {kind} took place, and the ledger says {told or 'nothing'}"
        else:
            assert "succeeded" not in told, f"the ledger tells of a {kind} that did not take place"
    moves = [one["status"] for one in records if one["event"] == "change" and one["status"] in ("landed", "undone")]
    assert (moves[-1:] == ["landed"]) == is_landed, f"the tree is {'new' if is_landed else 'old'} after {moves}"


def check_approvals(records: list[Row]) -> None:
    uses = Counter(one["approval"] for one in records if one.get("verdict") == "act" and one.get("approval"))
    assert all(count == 1 for count in uses.values()), "an approval was used twice"
    assert set(uses) <= {one["approval"] for one in records if one["event"] == "review"}, "an approval is not recorded"
