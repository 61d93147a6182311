//! `assent console`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use assent_authority::{LINK_LIFETIME, block_on};
use assent_core::Digest;
use assent_server::{PublicUrl, sign_in_link};
use assent_supervisor::Site;

use super::people;
use crate::ui;

/// Print a one-time link that signs you in to the web console
#[derive(clap::Args)]
pub struct Console {
    /// Sign this person in instead; for admins
    #[arg(long = "for", value_name = "PERSON")]
    person: Option<String>,
    /// The server's address [default: that of the `assent serve` on this machine]
    #[arg(long, value_name = "URL")]
    url: Option<PublicUrl>,
}

impl Console {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let no_server = "no server is running for this project here; start `assent serve`, or give --url";
        let url = self.url.map(|url| url.to_string()).or_else(|| Address::find(&site)).context(no_server)?;
        let journal = site
            .existing_journal()?
            .context("this project has no ledger; run this in its folder, or give --project")?;
        let code = block_on(journal.make_link(&people::caller(&site, &journal)?, self.person.as_deref()))?;
        journal.close()?;
        writeln!(io::stdout(), "{}", sign_in_link(&url, &code))?;
        ui::say(format_args!("the link works once, within {} minutes", LINK_LIFETIME.as_mins()));
        Ok(ExitCode::SUCCESS)
    }
}

/// A file with a running server's URL. The server holds its lock, so that no link leads to a port that it has left.
pub struct Address(#[expect(dead_code, reason = "dropping it removes the file")] tempfile::NamedTempFile);

impl Address {
    pub fn publish(site: &Site, url: &str) -> Result<Self> {
        site.create_state_home()?;
        let publish = || {
            std::fs::create_dir_all(folder(site))?;
            let mut file = tempfile::NamedTempFile::new_in(folder(site))?;
            file.as_file().lock()?;
            file.write_all(url.as_bytes()).map(|()| Self(file))
        };
        publish().with_context(|| format!("cannot write in {}", folder(site).display()))
    }

    fn find(site: &Site) -> Option<String> {
        std::fs::read_dir(folder(site)).ok()?.flatten().find_map(|entry| {
            let file = std::fs::File::open(entry.path()).ok()?;
            file.try_lock_shared().err().and_then(|_| io::read_to_string(file).ok())
        })
    }
}

/// A server on a database serves all its projects, from whatever folder.
fn folder(site: &Site) -> PathBuf {
    match &site.storage.database {
        Some(database) => site.state_home.join("servers").join(format!("{:.16}", Digest::of(database.identity()))),
        None => site.state("servers"),
    }
}
