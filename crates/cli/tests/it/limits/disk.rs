//! A run on a small disk of its own.

use crate::support::{Project, Ran};

/// Writes a MiB at a time to descriptor 3, slowly enough for a disk this small.
const FILL: &str = "while head -c 1M /dev/zero >&3; do sleep 0.05; done; echo disk-full";

/// Runs the script as an ordinary user, with `assent` as `$0` and 128 MiB for its state.
fn on_small_disk(script: &str) -> Ran {
    let project = Project::new(&[]).unprivileged();
    let script = format!("mkdir $ASSENT_HOME; mount -t tmpfs -o size=128m tmpfs $ASSENT_HOME\n{script}");
    let mut command = project.program("unshare");
    command.args(["--map-current-user", "--keep-caps", "--mount", "sh", "-ec", &script]).arg(&project.binary);
    project.spawn(command).ended().exits(0)
}

#[test]
fn a_run_is_ended_before_it_fills_the_disk() {
    for hide in ["exec 3> ~/junk", "exec 3> junk; rm junk", "mkdir ~/d; exec 3> ~/d/junk; chmod 0 ~/d"] {
        let ran = on_small_disk(&format!(
            "$0 run -- sh -c 'echo a > a; head -c 96M /dev/zero > ~/first; {hide}; {FILL}' || echo exit=$?
             $0 land; cat a; $0 verify"
        ));
        let ran = ran.says("exit=77").says("the disk has only").says("landed");
        assert!(!ran.stdout.contains("disk-full"), "{ran:?}");
    }
}

#[test]
fn storing_what_filled_the_disk_leaves_room_and_loses_nothing() {
    let ran = on_small_disk(&format!(
        "$0 run -- sh -c 'echo kept > a; mkdir out; for n in $(seq 100); do yes $n | head -c 1M > out/$n; done
             exec 3> out/last; {FILL}' 2> ../said || echo exit=$?
         cat ../said; $0 status; $0 status; head -c 4M /dev/zero > $ASSENT_HOME/others
         rm -r $(sed -n 's/.* of it is in //p' ../said | head -n 1); $0 land; cat a"
    ));
    ran.says("the disk has only").says("stays in its copy").says("kept");
}

#[test]
fn a_run_is_not_blamed_for_what_others_write_or_wrote() {
    on_small_disk(
        "mkfifo ../input
         $0 run -- sh -c 'head -c 8M /dev/zero > ~/own; echo ready; read go; sleep 1; head -c 2M /dev/zero > ~/more
             echo a > a' < ../input > ../said & run=$!
         exec 4> ../input; until [ -s ../said ]; do kill -0 $run; sleep 0.05; done
         head -c 108M /dev/zero > $ASSENT_HOME/others; echo >&4; wait $run
         $0 run -- sh -c 'head -c 3M /dev/zero > ~/last; sleep 0.3; echo b > b'; cat a b",
    )
    .says("a\nb\n");
}

#[test]
fn the_disk_limit_covers_all_files_together() {
    let project = Project::new(&[]).with_contract("[limits]\ndisk = '8MiB'");
    // Free space is shared with other tests, which may give some back meanwhile.
    let script = "for n in $(seq 200); do head -c 2M /dev/zero > ~/$n; sleep 0.05; done";
    project.run(script).exits(77).says("over limits.disk");
}
