//! Reading a contract: `trust`, `check`, `decide` and `schema`.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use assent_authority::Journal;
use assent_core::contract::{Gate, GateKind};
use assent_core::text::printable;
use assent_core::{
    Action, ActionId, Attempt, Case, Contract, Decision, InstructionId, Request, Route, State, Subject, Verdict, json,
};
use assent_supervisor::{Site, Source, Standing};
use jiff::Timestamp;

use super::ContractChoice;
use crate::ui::{self, BOLD, DIM, safe};

/// The longest line that `decide` reads.
const ACTION_LIMIT: u64 = 16 << 20;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Accept the project's contract as it is now
    #[command(after_help = "Under a server, this agrees to what its contract opens of this machine.")]
    Trust {
        #[command(flatten)]
        choice: ContractChoice,
        /// Make it the server's contract, for everyone; takes the role admin
        #[arg(long)]
        publish: bool,
    },
    /// Check a contract for mistakes, and show what it means
    Check(ContractChoice),
    /// Print what the contract says of each action, with no effect or record
    #[command(after_help = r#"It reads actions as JSON Lines on standard input, as in:
  echo '{"kind":"write","path":"src/a.rs"}' | assent decide

Exit code: 1 if a line is not an action."#)]
    Decide {
        #[command(flatten)]
        contract: ContractChoice,
        /// The agent to decide for
        #[arg(long, value_name = "NAME", default_value = "agent")]
        agent: String,
        /// Accepted for symmetry; the output is always JSON Lines
        #[arg(long, hide = true)]
        json: bool,
    },
    /// Print the contract's JSON Schema, for editors
    Schema,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        match self {
            Self::Trust { choice, publish: true } => super::connect::publish(&site, choice.path.as_deref())?,
            Self::Trust { choice, .. } => {
                let journal = super::project_journal(&site)?;
                let source = Source::in_force(&site, &journal, choice.path.as_deref())?;
                show_what_is_new(&source, &source.standing(&journal)?)?;
                source.trust(&journal, &site.user)?;
                journal.close()?;
                ui::say(format_args!("trusted {}", safe(&source.name(&site))));
            }
            Self::Check(choice) => {
                let source = Source::find(&site, choice.path.as_deref())?;
                describe(&mut anstream::stdout(), &source.contract)?;
                ui::say(format_args!("{} has no mistakes", safe(&source.name(&site))));
            }
            Self::Decide { contract, agent, .. } => {
                return decide(&site, &Source::find(&site, contract.path.as_deref())?.contract, agent);
            }
            Self::Schema => writeln!(io::stdout(), "{:#}", Contract::schema())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// At a terminal, offers to trust a contract that is new or has changed. Elsewhere it stays untrusted.
pub fn ask_for_trust(site: &Site, journal: &Journal, source: &Source) -> Result<()> {
    let standing = source.standing(journal)?;
    if standing == Standing::Trusted || !ui::has_terminal() {
        return Ok(());
    }
    show_what_is_new(source, &standing)?;
    if ui::confirm(&format!("Trust {}?", safe(&source.name(site))), false)? {
        source.trust(journal, &site.user)?;
    }
    Ok(())
}

pub fn show_what_is_new(source: &Source, standing: &Standing) -> io::Result<()> {
    let out = &mut anstream::stderr();
    match standing {
        Standing::Trusted => Ok(()),
        Standing::Opens(rules) => {
            ui::say("the server's contract opens this much more of your machine to agents and gates:");
            rules.iter().try_for_each(|rule| writeln!(out, "  {}", safe(rule)))
        }
        Standing::New => describe(out, &source.contract),
        Standing::Changed(before) => {
            ui::say("the contract has changed since you trusted it:");
            let diff = similar::TextDiff::from_lines(before, &source.contract.text);
            ui::write_diff(out, diff.unified_diff().to_string().as_bytes())
        }
    }
}

/// Every rule in its one spelling, with the defaults filled in. Nothing is masked, since a person is to trust it.
fn describe(out: &mut dyn Write, contract: &Contract) -> io::Result<()> {
    let boundary = &contract.boundary;
    let rules = [
        ("may_write", boundary.may_write.listed().to_vec()),
        ("never", boundary.never.listed().to_vec()),
        ("may_read", [boundary.may_read.inside.listed(), &boundary.may_read.outside].concat()),
        ("may_run", boundary.may_run.listed().to_vec()),
        ("never_run", boundary.never_run.iter().map(|(text, _)| text.clone()).collect()),
        ("may_network", boundary.may_network.listed().to_vec()),
        ("may_listen", boundary.may_listen.iter().map(u16::to_string).collect()),
        ("may_push", boundary.may_push.listed()),
        ("may_call", boundary.may_call.listed().to_vec()),
        ("may_use", boundary.may_use.listed().to_vec()),
        ("pass_env", boundary.pass_env.listed().to_vec()),
    ];
    for (key, rules) in rules.iter().filter(|(key, rules)| !rules.is_empty() || *key == "may_write") {
        let text = if rules.is_empty() { "nothing".into() } else { rules.join(", ") };
        writeln!(out, "{BOLD}{key:<12}{BOLD:#}{}", printable(&text))?;
    }
    contract.gates.iter().try_for_each(|gate| describe_gate(out, gate))
}

fn describe_gate(out: &mut dyn Write, gate: &Gate) -> io::Result<()> {
    let what = match &gate.kind {
        GateKind::Command(command) | GateKind::Review(command) => {
            let steps: Vec<String> = command.setup.iter().chain(&command.run).map(|step| format!("`{step}`")).collect();
            if command.run.is_some() { format!(": {}", steps.join(", then ")) } else { ": the detected tests".into() }
        }
        GateKind::Expr(expr) => format!(": {}", expr.source()),
        GateKind::Attested { by, .. } => format!(": attested by {by}"),
        _ => String::new(),
    };
    let when: Vec<String> = gate.when.iter().map(|moment| format!("{moment:?}").to_lowercase()).collect();
    let condition = gate.condition.as_ref().map(|expr| format!(" if {}", expr.source())).unwrap_or_default();
    let (on_fail, on_unknown) = (Verdict::from(gate.on_fail), Verdict::from(gate.on_unknown));
    let terms = format!("on {}{condition}; fail: {on_fail}, unknown: {on_unknown}", when.join(", "));
    writeln!(out, "{BOLD}{:<12}{BOLD:#}{}{} {DIM}({}){DIM:#}", "gate", gate.name, printable(&what), printable(&terms))
}

/// A line that is not an action gets `stop`, so that answers stay in step with their lines.
fn decide(site: &Site, contract: &Contract, agent: String) -> Result<ExitCode> {
    let responsible = site.user.clone();
    let subject = Subject {
        agent,
        agent_version: None,
        instruction: InstructionId(0),
        responsible,
        run: None,
        gate: None,
        server: None,
        stands_by: false,
    };
    let (subject, state) = (Arc::new(subject), State::default());
    let (mut input, mut out) =
        (BufReader::with_capacity(1 << 16, io::stdin()), BufWriter::with_capacity(1 << 16, io::stdout()));
    let (mut line, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for number in 1.. {
        if input.buffer().is_empty() {
            out.flush()?;
        }
        line.clear();
        let length = input.by_ref().take(ACTION_LIMIT).read_until(b'\n', &mut line)?;
        ensure!((length as u64) < ACTION_LIMIT, "line {number} is over 16 MiB");
        match line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii() {
            _ if length == 0 => break,
            [] => {}
            text => match read_action(site, text) {
                Ok(action) => {
                    let (request, now) = (&Request::new(subject.clone(), action), Timestamp::now());
                    let (route, attempt) =
                        (&Route::choose(contract, &state, request), Attempt { time: now, position: 0 });
                    let case = Case { contract, state: &state, request, digest: contract.digest, attempt, route, now };
                    ui::write_json(&mut out, &Decision { id: ActionId(number), ..case.preview() })?;
                }
                Err(problem) => {
                    let (id, reason) = (ActionId(number), format!("line {number} is not an action: {problem}"));
                    ui::say(safe(&reason));
                    ui::write_json(
                        &mut out,
                        &serde_json::json!({"id": id, "verdict": "stop", "reasons": [reason], "code": "INVALID_ACTION"}),
                    )?;
                    code = ExitCode::FAILURE;
                }
            },
        }
    }
    out.flush()?;
    Ok(code)
}

fn read_action(site: &Site, text: &[u8]) -> Result<Action, String> {
    let mut action = Action::stated(json::parse(text).map_err(|error| error.to_string())?)?;
    if let Action::Write { path } = &mut action
        && path.starts_with('/')
    {
        *path = site.path_from_root(Path::new(path)).to_string_lossy().into();
    }
    Ok(action)
}
