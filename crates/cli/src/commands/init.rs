//! `assent init`: a short contract that works for this project.

use std::fs::File;
use std::io::Write;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use assent_authority::Journal;
use assent_core::contract::repo_name;
use assent_enforce::credentials::offers;
use assent_supervisor::{Site, Source};
use assent_toolchains::Survey;

use crate::ui::{self, safe};

/// Write a contract with the project's test command and package hosts
#[derive(clap::Args)]
pub struct Init {}

/// What the user agreed to for pushing.
#[derive(Default)]
struct Pushing {
    repos: Vec<String>,
    credentials: Vec<String>,
    /// Lines for someone who was not asked.
    hints: Vec<String>,
}

impl Init {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        site.check_project()?;
        let journal = site.journal()?;
        write_contract(&site, &journal)?;
        journal.close()?;
        ui::field("next", "assent run -- claude");
        Ok(ExitCode::SUCCESS)
    }
}

/// The user asked for it, so it is trusted.
pub fn write_contract(site: &Site, journal: &Journal) -> Result<Source> {
    if let Some(name) =
        ["assent.toml", "assent.json"].iter().find(|name| site.root().join(name).symlink_metadata().is_ok())
    {
        bail!("the project already has {name}; edit it, use `assent allow`, or delete it to start again");
    }
    let survey = assent_toolchains::survey(site.root(), &site.toolchain_env(), &site.user_home);
    let pushing = offer_pushing(site)?;
    let path = site.root().join("assent.toml");
    let written = File::create_new(&path)
        .and_then(|mut file| file.write_all(render(&survey, &ignored_lockfiles(site), &pushing).as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    let source = Source::find(site, None)?;
    source.trust(journal, &site.user)?;
    ui::say("wrote and trusted assent.toml");
    ui::field("tests", safe(survey.test.as_deref().unwrap_or("none found; add a gate when you have some")));
    survey.hosts.iter().for_each(|host| ui::field("may read", safe(&format!("{} ({})", host.rule, host.why))));
    pushing.hints.iter().for_each(|hint| ui::field("to push", safe(hint)));
    Ok(source)
}

/// Hidden, they would have the agent and the gates choose other versions than the user's.
fn ignored_lockfiles(site: &Site) -> Vec<String> {
    let lockfiles = [
        "Cargo.lock",
        "package-lock.json",
        "pnpm-lock.yaml",
        "yarn.lock",
        "uv.lock",
        "poetry.lock",
        "Gemfile.lock",
        "composer.lock",
    ];
    let present = lockfiles.into_iter().filter(|name| site.root().join(name).is_file());
    let arguments: Vec<_> = ["check-ignore", "--"].into_iter().chain(present).collect();
    git(site, &arguments).lines().map(|name| format!("./{name}")).collect()
}

/// What it prints, which is nothing where there is no repository.
fn git(site: &Site, arguments: &[&str]) -> String {
    let output = Command::new("git").args(arguments).current_dir(site.root()).output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()).unwrap_or_default()
}

fn offer_pushing(site: &Site) -> Result<Pushing> {
    let url = git(site, &["config", "--local", "--get", "remote.origin.url"]);
    let mut pushing = Pushing::default();
    let Some(repo) = repo_name(&url).ok().filter(|_| url.contains(':') && !url.starts_with("file:")) else {
        return Ok(pushing);
    };
    let hosts: Vec<String> = repo.split('/').take(1).filter(|_| url.starts_with("http")).map(Into::into).collect();
    let offers = offers(&site.user, &hosts, &site.environment);
    if !ui::has_terminal() {
        pushing.hints.push(format!("assent allow may_push {repo} 'agent/**'"));
        let hint = |description| {
            format!("{description} can be used without the agent holding it: see `assent credential add`")
        };
        pushing.hints.extend(offers.iter().map(|offer| hint(&offer.description)));
    } else if ui::confirm(
        &format!("Let the agent push agent/** branches to {}, when the gates pass?", safe(&repo)),
        false,
    )? {
        pushing.repos.push(repo);
        for offer in offers {
            if ui::confirm(&format!("Use {}? The agent never holds it.", safe(&offer.description)), true)? {
                pushing.credentials.push(offer.credential.name.clone());
                site.credentials().add(offer.credential)?;
            }
        }
    }
    Ok(pushing)
}

fn render(survey: &Survey, lockfiles: &[String], pushing: &Pushing) -> String {
    let quoted = |text: &String| toml_edit::Value::from(text).to_string();
    let list = |items: &[String]| items.iter().map(quoted).collect::<Vec<_>>().join(", ");
    let mut text = String::from(
        "# What an agent may do here, and on what evidence. `assent check` explains it; `assent allow` adds a rule.\n\n\
         [autonomy_boundary]\n\
         # What may land in your tree. .env files never do.\n\
         may_write = [\"**\"]\n\
         # A bare host can only be read. Every other host is refused.\n\
         may_network = [\n",
    );
    text.extend(survey.hosts.iter().map(|host| format!("    {}, # {}\n", quoted(&host.rule), host.why)));
    text += "]\n";
    if !lockfiles.is_empty() {
        text += &format!("# Other ignored files are hidden.\nmay_read = [{}]\n", list(lockfiles));
    }
    text.extend(
        pushing
            .repos
            .iter()
            .map(|repo| format!("may_push = [{{ repo = {}, branches = [\"agent/**\"] }}]\n", quoted(repo))),
    );
    if !pushing.credentials.is_empty() {
        text += &format!("may_use = [{}]\n", list(&pushing.credentials));
    }
    text += "\n# Every change is also checked for secrets, weakened tests and files that would run by themselves.\n";
    match &survey.test {
        Some(test) => {
            text += &format!("[[mandatory_gates]]\nname = \"tests_pass\"\nrun = {}\n", quoted(test));
            text.extend(survey.setup.iter().map(|setup| format!("setup = {}\n", quoted(setup))));
        }
        None => text += "# [[mandatory_gates]]\n# name = \"tests_pass\"\n# run = \"make test\"\n",
    }
    text
}
