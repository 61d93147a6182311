//! Of all copies of a log, only one takes records. Each of the others has a seal that says why not.

use std::fmt;
use std::path::Path;

use crate::{Damage, Result, files};

const HEADING: &str = "assent-seal 1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seal {
    /// A move, a backup or a restore is filling it.
    Arriving,
    Backup,
    MovedToFolder(String),
    /// The address holds no password.
    MovedToDatabase {
        address: String,
        project: String,
    },
}

impl Seal {
    /// The seal of the ledger in a folder, if it has one.
    pub fn of(dir: &Path) -> Result<Option<Self>> {
        files::read_small(&dir.join(files::SEAL))?.as_deref().map(Self::decode).transpose()
    }

    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Arriving => format!("{HEADING}\narriving\n"),
            Self::Backup => format!("{HEADING}\nbackup\n"),
            Self::MovedToFolder(path) => format!("{HEADING}\nfolder\n{path}\n"),
            Self::MovedToDatabase { address, project } => format!("{HEADING}\ndatabase\n{address}\n{project}\n"),
        }
    }

    pub(crate) fn decode(text: &str) -> Result<Self> {
        // People edit the address when their database moves.
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').trim().lines().map(str::trim).collect();
        Ok(match lines[..] {
            [HEADING, "arriving"] => Self::Arriving,
            [HEADING, "backup"] => Self::Backup,
            [HEADING, "folder", ref path @ ..] => Self::MovedToFolder(path.join("\n")),
            [HEADING, "database", address, project] => {
                Self::MovedToDatabase { address: address.into(), project: project.into() }
            }
            _ => return Err(Damage::unreadable(files::SEAL).into()),
        })
    }
}

impl fmt::Display for Seal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arriving => f.write_str("a move, backup or restore to here has not finished; run that command again"),
            Self::Backup => f.write_str("it is a backup; use `assent restore`"),
            Self::MovedToFolder(path) => write!(f, "it has moved to the folder {path}"),
            Self::MovedToDatabase { address, project } => {
                write!(f, "it has moved to the project {project} in {address}; start this command again there")
            }
        }
    }
}
