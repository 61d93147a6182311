//! `assent completions` and `assent man-pages`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print a script that makes a shell complete Assent's commands
    #[command(after_help = "For example, in ~/.bashrc: source <(assent completions bash)")]
    Completions {
        /// The shell that will read the script
        shell: Shell,
    },
    /// Write a man page for each command
    ManPages {
        /// Where to put them, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Completions { shell } => {
                // The generator panics on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "assent", &mut script);
                io::stdout().write_all(&script)?;
            }
            Self::ManPages { folder } => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(crate::help::command(), &folder))
                .with_context(|| format!("cannot write to {}", folder.display()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
