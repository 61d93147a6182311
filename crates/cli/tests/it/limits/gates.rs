//! What a gate cannot read whole does not pass.

use super::run;
use crate::support::Project;

fn with_gate(gate: &str) -> Project {
    let contract = format!("[autonomy_boundary]\nmay_write = ['**']\n[[mandatory_gates]]\nname = 'a'\n{gate}");
    Project::new(&[]).with_contract(&contract)
}

#[test]
fn a_report_or_diff_past_a_limit_is_unknown() {
    for kind in ["junit", "sarif"] {
        let project = with_gate(&format!("run = 'truncate -s 65M report'\n{kind} = 'report'"));
        run(&project, "echo a > a", "").exits(75).says("over 64 MiB");
    }
    let project = with_gate("review = 'cat > /dev/null; echo VERDICT: pass'");
    run(&project, "yes \"$(printf '%4000s')\" | head -c 17M > a", "").exits(75).says("16 MiB");
}

#[test]
fn tests_past_a_limit_are_unknown() {
    let test = "def test_a():\n    assert a() == 1\n";
    let rows = r#"for n in a b c; do echo "@pytest.mark.parametrize('$n', [$(seq -s, 47)])"; done"#;
    for script in [
        "printf '%8388608s' >> test_a.py".into(),
        "{ printf 'a = '; printf '[%.0s' $(seq 2001); printf ']%.0s' $(seq 2001); } >> test_a.py".into(),
        "printf '[pytest]\\n%1048576s' > pytest.ini".into(),
        format!("{{ {rows}; echo 'def test_b(a, b, c): assert f(a, b, c)'; }} >> test_a.py"),
    ] {
        let project = Project::new(&[("test_a.py", test), ("pytest.ini", "[pytest]\n")]);
        run(&project, &script, "").exits(75).says("cannot examine the tests");
    }
}
