//! `probe JOB PATH` does one job, checks that it was done, and prints its rate a second.

mod decisions;
mod floors;

use std::path::Path;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let rate = match &words[..] {
        [job, folder] if job == "decisions" => decisions::rate(folder.into())?,
        [job, url, projects, folder] if job == "postgres" => {
            decisions::rate_of_projects(url, projects.parse()?, Path::new(folder))?
        }
        [job, file] if job == "sqlite" => floors::commits(Path::new(file))?,
        [job, file] if job == "sha256" => floors::hashed_bytes(Path::new(file))?,
        _ => bail!(
            "usage: probe decisions NEW-FOLDER | postgres URL PROJECTS NEW-FOLDER | sqlite NEW-FILE | sha256 FILE"
        ),
    };
    println!("{rate}");
    Ok(())
}
