//! The forms that a push takes on the wire, and what reaches the remote.

use super::forge::{Forge, Over};
use super::{AGENT_BRANCHES, over_both, with_options};
use crate::support::{Project, dummy_token};

over_both! {
    fn a_large_pack_with_options_from_a_shallow_clone_arrives(over) {
        let forge = Forge::new(over, &with_options("'one'"));
        forge.user("commit src/a; git push -q ../forge/shop.git main");
        // Over the 1 MiB above which git probes first and then sends in chunks.
        let noise = (0..36_000u32).flat_map(|n| assent_core::Digest::of(n.to_le_bytes()).0);
        forge.project.write("big", noise.collect::<Vec<u8>>());
        forge.remote("printf '#!/bin/sh\necho \"got $GIT_PUSH_OPTION_0\"' > hooks/post-receive; chmod +x hooks/post-receive");
        let ran = forge.agent(&format!(
            "git clone -q --depth 1 {} /tmp/c; cp big /tmp/c/src; cd /tmp/c; commit src/big
             git push --atomic -o one origin HEAD:agent/x HEAD:agent/y; git rev-parse HEAD",
            forge.url
        ));
        let ran = ran.exits(0).says("remote: got one");
        assert_eq!(forge.remote("git fsck --strict; git rev-parse agent/y"), ran.stdout.trim());
    }

    fn several_refs_move_together_or_not_at_all(over) {
        let forge = Forge::new(over, AGENT_BRANCHES);
        forge.remote("printf '#!/bin/sh\ntest $1 != refs/heads/agent/no' > hooks/update; chmod +x hooks/update");
        let ran = forge.agent("commit src/a; git push origin HEAD:agent/x HEAD:main || git push origin HEAD:agent/x HEAD:agent/no");
        ran.exits(1).says("outside may_push").says("hook declined");
        assert_eq!(forge.refs(), "main");
    }

    fn a_push_that_gets_no_answer_is_indeterminate(over) {
        let forge = Forge::new(over, AGENT_BRANCHES);
        forge.remote("printf '#!/bin/sh\nkill -9 $PPID' > hooks/pre-receive; chmod +x hooks/pre-receive");
        forge.agent("commit src/a; git push origin HEAD:agent/x").exits(1).says("may have taken effect");
        assert!(forge.ledger().contains("indeterminate"));
    }

    fn sha256_works_also_from_a_project_in_sha1(over) {
        let forge = Forge::new(over, &AGENT_BRANCHES.replace("'REPO'", "'HOST/**'"));
        forge.user("git init -q --bare --object-format=sha256 ../forge/new.git; git -C ../forge/new.git config http.receivepack true");
        forge.agent(&format!(
            "git init -q --object-format=sha256 /tmp/n; cd /tmp/n; mkdir src
             for n in 1 2; do commit src/a; git push {} HEAD:agent/x; done",
            forge.url.replace("shop.git", "new.git")
        )).exits(0);
        assert_eq!(forge.remote("git -C ../new.git rev-list --count agent/x"), "2");
    }
}

#[test]
fn a_push_over_tls_is_judged_and_arrives_with_the_credential() {
    let forge = Forge::new(Over::Https, AGENT_BRANCHES);
    let noise = (0..100_000u32).flat_map(|n| assent_core::Digest::of(n.to_le_bytes()).0);
    forge.project.write("src/big", noise.collect::<Vec<u8>>());
    let ran = forge.agent(
        "commit src/big; git push origin HEAD:agent/x; git rev-parse HEAD
         commit locked; git push origin HEAD:agent/x",
    );
    let ran = ran.exits(1).says("locked is outside may_write");
    assert_eq!(forge.remote("git fsck --strict; git rev-parse agent/x"), ran.stdout.trim());
}

#[test]
fn a_shallow_project_can_push_after_the_remote_has_moved() {
    let forge = Forge::new(Over::Http, AGENT_BRANCHES);
    forge.user(
        "commit locked; git push -q ../forge/shop.git main; git update-ref refs/remotes/origin/main HEAD
        git rev-parse HEAD > .git/shallow; git reflog expire --expire=now --all; git gc -q --prune=now
        git clone -q ../forge/shop.git ../b; cd ../b; commit locked; git push -q",
    );
    forge.agent("commit src/a; git push origin HEAD:agent/x").exits(0);
    assert_eq!(forge.remote("git fsck --strict; git rev-list --count agent/x"), "3");
}

#[test]
fn only_the_judged_objects_are_forwarded_from_a_gzipped_body() {
    let forge = Forge::new(Over::Http, AGENT_BRANCHES);
    let ran = forge.agent(&format!(
        "commit src/a; extra=$(echo unreachable | git hash-object -w --stdin); echo $extra
         send() {{ line=\"$1 $(git rev-parse HEAD) refs/heads/$2\"
           {{ printf '%04x%s\\0 report-status0000' $((${{#line}} + 19)) \"$line\"; cat $3; }} | gzip |
           curl -s -H 'Content-Encoding: gzip' --data-binary @- {}/git-receive-pack >&2; }}
         {{ git rev-list --objects HEAD~..; echo $extra; }} | git pack-objects -q --stdout > /tmp/pack
         head -c 100 /tmp/pack > /tmp/cut; none=$(printf %040d 0)
         send $none agent/cut /tmp/cut; send $(git rev-parse HEAD~) agent/stale /tmp/pack; send $none agent/x /tmp/pack",
        forge.url
    ));
    let ran = ran.exits(0).says("ng refs/heads/agent/cut").says("fetch first").says("ok refs/heads/agent/x");
    assert_eq!(forge.refs(), "agent/x main");
    assert_eq!(forge.remote(&format!("git cat-file -e {} || echo absent", ran.stdout.trim())), "absent");
}

#[test]
fn a_post_to_upload_pack_is_a_read_only_if_it_is_a_fetch() {
    let forge = Forge::new(Over::Http, "may_network = ['HOST']");
    let ran =
        forge.agent(&format!("git clone -q {0} /tmp/c; curl -s -d '000ahello\n0000' {0}/git-upload-pack", forge.url));
    ran.exits(0).says("No may_network rule allows POST");
}

#[test]
fn lfs_objects_are_scanned_and_go_only_where_pushes_may() {
    let project = Project::new(&[(".gitattributes", "*.bin filter=lfs -text\n"), ("src/a", "1\n")]);
    project.sh("git lfs install --skip-repo");
    let contract =
        format!("{AGENT_BRANCHES}may_network = ['HOST/store/**', '* HOST/other.git/**']\n[review]\nwait = '0s'");
    let forge = Forge::around(project, Over::Http, &contract);
    forge.project.write("token", dummy_token());
    let ran = forge.agent(&format!(
        "commit src/a.bin large; git push -q origin HEAD:agent/x; git clone -q -b agent/x {} /tmp/c; cat /tmp/c/src/a.bin
         git lfs push {} main || {{ commit src/b.bin $(cat token); git push origin HEAD:agent/x; }}",
        forge.url,
        forge.url.replace("shop", "other")
    ));
    let ran = ran.exits(1).says("other is outside may_push").says("secret_scan_clean failed");
    assert!(ran.stdout.contains("large\n"), "{ran:?}");
    assert_eq!(forge.web.lfs.lock().unwrap().values().collect::<Vec<_>>(), [b"large\n"]);
    assert_eq!(forge.remote("git rev-list --count agent/x"), "2");
}

#[test]
fn an_lfs_object_leaves_only_with_an_allowed_push_that_points_to_it() {
    let project = Project::new(&[(".gitattributes", "*.bin filter=lfs -text\n"), ("src/a", "1\n")]);
    project.sh("git lfs install --skip-repo");
    let forge = Forge::around(project, Over::Http, &format!("{AGENT_BRANCHES}[review]\nwait = '0s'"));
    forge
        .agent(
            "commit outside.bin path; ! git push origin HEAD:agent/x; git reset -q --hard HEAD~
             commit src/a.bin branch; ! git push origin HEAD:main; git reset -q --hard HEAD~
             commit src/a.bin allowed; git push origin HEAD:agent/x",
        )
        .says("outside.bin is outside may_write")
        .says("2 LFS objects stayed here");
    assert_eq!(forge.web.lfs.lock().unwrap().values().collect::<Vec<_>>(), [b"allowed\n"]);
    assert_eq!(forge.refs(), "agent/x main");
}

#[test]
fn a_push_past_a_limit_is_not_sent() {
    let forge = Forge::new(Over::Http, &with_options("'*'"));
    let ran = forge.agent(
        "commit src/a; ! git push origin $(seq -f HEAD:refs/heads/agent/%g 1001)
         ! git push -o $(printf 'a%.0s' $(seq 16385)) origin HEAD:agent/x
         curl -s -d a -H 'Content-Length: 67108865' $(git remote get-url origin)/git-upload-pack",
    );
    ran.says("over the limit of 64 MiB");
    forge.project.assent(&["log"]).says("over 1000 refs").says("over 16 KiB");
    assert_eq!(forge.refs(), "main");
}

#[test]
fn ssh_needs_a_rule_a_known_host_and_a_plain_address() {
    let forge = Forge::new(Over::Ssh, "may_write = ['**']");
    forge.agent("git fetch").exits(128).says("No rule allows fetching");
    forge.project.assent(&["allow", "may_network", &forge.address]).exits(0);
    forge
        .agent("git fetch; git -c protocol.version=0 ls-remote; git push origin HEAD:x")
        .exits(128)
        .says("refs/heads/main")
        .says("is outside may_push");
    let port = forge.address.replace("127.0.0.1:", "");
    forge.agent(&format!("assent git-ssh -p {port} 127.0.0.1 'touch a'")).exits(255).says("only git's fetch and push");
    forge.agent(&format!("git ls-remote \"{}';true'\"", forge.url)).exits(128).says("is not plain");
    forge.user("sed -i \"s| .*| $(cat ../forge/other.pub)|\" ~/.ssh/known_hosts");
    forge.agent("git fetch").exits(128).says("Host key verification failed");
}

#[test]
fn a_slow_gate_keeps_an_ordinary_users_connection_alive() {
    let gate = "[[mandatory_gates]]\nname = 'slow'\nrun = 'sleep 3'";
    let project = Project::new(&[("src/a", "1\n")]).unprivileged();
    let forge = Forge::around(project, Over::Http, &format!("{AGENT_BRANCHES}{gate}"));
    forge.agent("commit src/a; GIT_TRACE_PACKET=1 git push origin HEAD:agent/x").exits(0).says("sideband< \\1\n");
    assert_eq!(forge.refs(), "agent/x main");
}
