//! `assent doctor`.

use std::io::Write;
use std::process::{Command, ExitCode};

use anyhow::Result;
use assent_core::text::count;
use assent_sandbox::Probe;
use assent_supervisor::Site;
use serde_json::json;

use crate::ui::{self, BAD, GOOD, WARN};

/// Try the sandbox, and any database or server, and give each fix
#[derive(clap::Args)]
#[command(after_help = "Exit code: 1 if something that Assent needs is missing.")]
pub struct Doctor {
    /// Print an AppArmor profile that lets only this program make user namespaces (Ubuntu 24.04 and later)
    #[arg(long, conflicts_with = "json")]
    apparmor: bool,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn execute(self) -> Result<ExitCode> {
        let out = &mut anstream::stdout();
        if self.apparmor {
            write!(out, "{}", assent_sandbox::apparmor_profile(&std::env::current_exe()?))?;
            return Ok(ExitCode::SUCCESS);
        }
        let site = Site::here()?;
        let mut probes = assent_sandbox::probe(&site.create_state_home()?);
        probes.push(git());
        probes.extend(server(&site).or_else(|| database(&site)));
        for Probe { feature, ok, required, detail, fix } in &probes {
            if self.json {
                ui::write_json(
                    out,
                    &json!({"feature": feature, "ok": ok, "required": required, "detail": detail, "fix": fix}),
                )?;
                continue;
            }
            let (style, word) = if *ok {
                (GOOD, "ok")
            } else if *required {
                (BAD, "missing")
            } else {
                (WARN, "limited")
            };
            writeln!(out, "{style}{word:<8}{style:#}{feature:<24}{}", ui::safe(detail))?;
            fix.iter().flat_map(|fix| fix.lines()).try_for_each(|line| writeln!(out, "{:8}{line}", ""))?;
        }
        Ok(if probes.iter().all(|probe| probe.ok || !probe.required) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn server(site: &Site) -> Option<Probe> {
    let url = &site.server.as_ref()?.url;
    let reached = site.journal().map(|journal| format!("{url}, as {}", journal.member().unwrap_or_default()));
    Some(needed("server", reached, "Check its address and your token, or leave it with `assent disconnect`."))
}

/// Opening a ledger tries the secret too.
fn database(site: &Site) -> Option<Probe> {
    site.storage.database.as_ref()?;
    let reached = site.has_ledger().and_then(|exists| {
        let records = if exists { site.ledger()?.size()? } else { 0 };
        Ok(format!("{}: {}", site.location(), count(records as usize, "record")))
    });
    Some(needed("database", reached, "Check its address, the password and ASSENT_DATABASE_SECRET."))
}

fn needed(feature: &'static str, reached: Result<String>, fix: &str) -> Probe {
    let (ok, detail) = (reached.is_ok(), reached.unwrap_or_else(|error| format!("{error:#}")));
    Probe { feature, ok, required: true, detail, fix: (!ok).then(|| fix.into()) }
}

fn git() -> Probe {
    let version = Command::new("git").arg("--version").output().ok().filter(|output| output.status.success());
    Probe {
        feature: "git",
        ok: version.is_some(),
        required: false,
        fix: version.is_none().then(|| "Install git, so that an agent's commits and pushes can be checked.".into()),
        detail: version.map_or("not found".into(), |output| String::from_utf8_lossy(&output.stdout).trim().into()),
    }
}
