//! JSON, actions, shell text and the contract.

use std::sync::Arc;

use assent_core::shell::{self, ShellError};
use assent_core::{Action, Contract, Request, check_boundary, json};
use assent_fuzz::{fuzz, fuzz_text};
use serde_json::{Value, json};

const CONTRACT: &str = r#"[autonomy_boundary]
may_write = ["src/**", "*.{md,txt}", "[a-c]?"]
never = ["**/.env*"]
may_read = ["~/notes/**"]
may_run = ["git", "./bin/*"]
never_run = ["terraform destroy"]
may_network = ["*.example.com", "POST api.example.com/v1/**", "* 127.0.0.1:8080", "TUNNEL [::1]:5432"]
may_push = [{ repo = "git@git.example.com:acme/shop.git", branches = ["agent/**"], options = ["ci.skip"] }]
may_call = ["tracker.search_*"]
"#;

const ACTIONS: [&str; 5] = [
    r#"{"kind":"tool","name":"mail.send","args":{"to":["a@example.com"],"id":9007199254740993,"n":[[1.5e3,null,true]]}}"#,
    r#"{"kind":"http","method":"post","url":"https://api.example.com:443/v1/a%2fb/../c?d=e#f","body":{"a":"\u00e9"}}"#,
    r#"{"kind":"http","method":"GET","url":"ssh://git@[::1]:2222/acme/shop.git"}"#,
    r#"{"kind":"shell","command":"git status && terraform -chdir=a destroy"}"#,
    r#"{"kind":"write","path":"src/../docs/./é.md"}"#,
];

fn objections(contract: &Contract, action: Action) -> Vec<String> {
    let subject = serde_json::from_value(json!({"agent": "a", "instruction": "i1", "responsible": "a"})).unwrap();
    check_boundary(&contract.boundary, &Request::new(Arc::new(subject), action))
}

#[test]
fn json_has_one_reading_and_an_action_is_read_back_as_it_was_judged() {
    let contract = Contract::parse(CONTRACT).unwrap();
    fuzz(3000, &ACTIONS, move |bytes| {
        let Ok(value) = json::parse(bytes) else { return false };
        assert_eq!(serde_json::from_slice::<Value>(bytes).unwrap(), value);
        assert_eq!(json::parse(&json::canonical(&value).unwrap()).unwrap(), value);
        let Ok(action) = Action::stated(value) else { return false };
        // No record wraps an action as deeply as this.
        let stored: Value = serde_json::from_slice(&json::canonical(&[[[[[[[[&action]]]]]]]]).unwrap()).unwrap();
        let read: Action = serde_json::from_value(stored.pointer(&"/0".repeat(8)).unwrap().clone()).unwrap();
        assert_eq!((&read, read.to_string()), (&action, action.to_string()));
        assert_eq!(objections(&contract, read), objections(&contract, action));
        true
    });
}

#[test]
fn quoted_shell_text_is_data_until_a_shell_is_given_it() {
    let seeds = [
        "-a; b",
        "A=1 make -j2 2>&1 | tee log && (cd src; ls *.rs) || { echo \"no $(date +%s) ${x:-`id`}\"; }",
        "cat > a <<'E' <<-F\n$(one)\nE\n\t$(two)\n\tF\nbash <<< 'three'",
        "for a in $(ls); do case $a in x|y) rm $a;; *) :;; esac; done; while read l; do f <(g) $((1+(2))); done",
        "f() { sudo -u a env -i B=2 timeout 5 xargs -n1 rm; }; if [[ -f a && $b =~ (c|d) ]]; then eval 'f'; fi",
        "find . -exec sh -c 'rm \"$1\"' _ {} \\; ; a=(1 $(b)); echo $'\\x41\\u00e9\\n' \\\n # note",
    ];
    let programs = |text: &str| {
        let program = |command: &shell::Command| command.program().map(String::from);
        shell::commands(text).map(|commands| commands.iter().map(program).collect::<Vec<_>>())
    };
    fuzz_text(2000, &seeds, move |text| {
        let quoted = format!("'{}'", text.replace('\'', r"'\''"));
        assert_eq!(programs(&format!("echo {quoted}")), Ok(vec![Some("echo".into())]));
        let Ok(found) = programs(text) else { return false };
        match programs(&format!("sh -c -- {quoted}")) {
            Ok(wrapped) if !text.contains('\0') => assert_eq!(wrapped[1..], found),
            Ok(_) | Err(ShellError::TooDeep) => {}
            Err(error) => panic!("{error}"),
        }
        true
    });
}

#[test]
fn a_contract_is_refused_in_words_or_decides_the_same_however_it_was_saved() {
    let seeds = [
        CONTRACT,
        "[[mandatory_gates]]\nname = 'a'\nrun = 'true'\ntimeout = '10m'\non_fail = 'retry'\n\
         [[mandatory_gates]]\nname = 'b'\nwhen = ['tool']\nexpr = \"history.exists(h, h.name == 'é') || size(action.name) > 2\"",
        "[budgets]\nactions = 5000\nwall_time = '8h'\n[review]\ncapacity = 5\nwait = '20s'\n[limits]\nmemory = '8GiB'\n\
         [soft_metrics]\nrecent_pass_rate = 0.9\n[mcp.a]\nurl = 'https://example.com/mcp'",
        r#"{"autonomy_boundary": {"may_write": ["é/**"]}, "mandatory_gates": [{"name": "human_approval", "when": ["push"]}]}"#,
    ];
    let answers = |contract: &Contract| {
        let action = |text| Action::stated(serde_json::from_str(text).unwrap()).unwrap();
        ACTIONS.map(|text| objections(contract, action(text)))
    };
    fuzz_text(1000, &seeds, move |text| match Contract::parse(text) {
        Ok(contract) => {
            assert_eq!(answers(&Contract::parse(&format!("\u{feff}{text}\r\n")).unwrap()), answers(&contract));
            true
        }
        Err(error) => {
            assert!(!error.to_string().trim().is_empty());
            false
        }
    });
}
