//! `assent test-notice`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use assent_server::Settings;

use crate::ui::{self, safe};

/// Send a test notice to a server's webhooks and Slack channels
#[derive(clap::Args)]
pub struct TestNotice {
    /// The file that `assent serve --settings` is given
    #[arg(long, value_name = "FILE")]
    settings: PathBuf,
    /// Only to the table [notices.NAME]
    name: Option<String>,
}

impl TestNotice {
    pub fn execute(self) -> Result<ExitCode> {
        let path = self.settings.display();
        let notices = Settings::read(&self.settings).map_err(|why| anyhow!("cannot use {path}: {why}"))?.notices;
        let names: Vec<_> = self.name.as_deref().map_or_else(|| notices.names().collect(), |name| vec![name]);
        ensure!(!names.is_empty(), "{path} has no table [notices.NAME]");
        let mut code = ExitCode::SUCCESS;
        for name in names {
            match notices.send_test(name) {
                Ok(()) => ui::say(format_args!("{} took the notice", safe(name))),
                Err(why) => code = super::fail(&anyhow!("cannot send to {name}: {why}"), ExitCode::FAILURE),
            }
        }
        Ok(code)
    }
}
