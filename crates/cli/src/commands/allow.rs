//! `assent allow`: adds a rule and leaves the rest of the file as it was.

pub mod edit;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use assent_core::Contract;
use assent_supervisor::{Site, Source, Standing};
use serde_json::{Value, json};

use super::ContractChoice;
use crate::ui::{self, safe};

/// Add a rule to the contract, and trust the result
#[derive(clap::Args)]
#[command(after_help = "Runs that are going follow the rule at once, except for may_read, may_run and pass_env.

Examples:
  assent allow may_network docs.example.com
  assent allow may_network 'POST api.example.com/v1/tickets/**'
  assent allow may_write 'docs/**'
  assent allow may_push git.example.com/acme/shop 'agent/**'")]
pub struct Allow {
    #[command(flatten)]
    contract: ContractChoice,
    /// The key in [autonomy_boundary]
    key: Key,
    /// One or more rules; for may_push, a repository and its branches
    #[arg(required = true, value_name = "RULE")]
    rules: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Key {
    #[value(alias = "write")]
    MayWrite,
    #[value(alias = "read")]
    MayRead,
    #[value(alias = "run")]
    MayRun,
    #[value(alias = "network")]
    MayNetwork,
    #[value(alias = "listen")]
    MayListen,
    #[value(alias = "push")]
    MayPush,
    #[value(alias = "call")]
    MayCall,
    #[value(alias = "use")]
    MayUse,
    #[value(alias = "env")]
    PassEnv,
}

impl Allow {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let source = Source::find(&site, self.contract.path.as_deref())?;
        let journal = if source.path.is_some() { site.journal()? } else { super::project_journal(&site)? };
        // Otherwise this would trust whatever else has been written into the file.
        let is_trusted = source.standing(&journal)? == Standing::Trusted;
        ensure!(is_trusted, "{} is not trusted; read it, then run `{}`", source.name(&site), source.trust_command());
        if self.key == Key::MayRun && source.contract.boundary.may_run.allows_any() {
            ui::say("may_run already allows every program");
            return Ok(ExitCode::SUCCESS);
        }
        let key = clap::ValueEnum::to_possible_value(&self.key).context("the key has no name")?;
        let text = edit::add(&source.contract.text, key.get_name(), &self.values()?)?;
        let contract = Contract::parse(&text).map_err(|error| anyhow!("nothing was changed: {}", error.message))?;
        let path = source.path.clone().unwrap_or_else(|| site.root().join("assent.toml"));
        replace(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
        let source = source.rewritten(path, contract);
        source.trust(&journal, &site.user)?;
        ui::say(safe(&format!("{} now has {} in {}", source.name(&site), self.rules.join(", "), key.get_name())));
        let is_fixed_at_start = matches!(self.key, Key::MayRead | Key::MayRun | Key::PassEnv);
        if is_fixed_at_start && journal.read(|state| state.runs().any(|run| run.holder.is_some())) {
            ui::say("a sandbox that is already running cannot take this rule; it applies from the next run");
        }
        journal.close()?;
        Ok(ExitCode::SUCCESS)
    }

    fn values(&self) -> Result<Vec<Value>> {
        Ok(match (self.key, self.rules.as_slice()) {
            (Key::MayPush, [_]) => {
                bail!("name the branches after the repository, such as 'agent/**'")
            }
            (Key::MayPush, [repo, branches @ ..]) => {
                vec![json!({"repo": repo, "branches": branches})]
            }
            (Key::MayListen, ports) => {
                let port =
                    |text: &String| text.parse::<u16>().map(Value::from).map_err(|_| anyhow!("{text:?} is not a port"));
                ports.iter().map(port).collect::<Result<_>>()?
            }
            // `allow may_network POST host` means one rule, not a host called POST.
            (Key::MayNetwork, [method, target])
                if method.chars().all(|c| c.is_ascii_uppercase() || "*,".contains(c)) =>
            {
                vec![format!("{method} {target}").into()]
            }
            (_, rules) => rules.iter().map(|rule| rule.as_str().into()).collect(),
        })
    }
}

/// In one step, through a symlink, and with the same permissions.
fn replace(path: &Path, text: &str) -> Result<()> {
    let Ok(real) = path.canonicalize() else {
        return Ok(fs::File::create_new(path)?.write_all(text.as_bytes())?);
    };
    let (mut file, old) = (tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?, real.metadata()?);
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(old.permissions())?;
    file.as_file().sync_all()?;
    Ok(file.persist(&real).map(drop)?)
}
