//! Durable decisions with 32 callers, each followed by its outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use assent_authority::{Authority, Journal, Ruling, Witness, block_on};
use assent_core::contract::Gate;
use assent_core::{Action, Contract, Evidence, Outcome, Request, RunStart, State};
use assent_ledger::{Database, Location, Secret};
use futures_util::future::try_join_all;
use serde_json::json;

const CALLERS: u64 = 32;
const DECISIONS: u64 = 64_000;
const CONTRACT: &str = "[autonomy_boundary]\nmay_call = ['tracker.*']\n[budgets]\nactions = 100000000";

struct NoGates;

impl Witness for NoGates {
    fn examine(&self, _: &Gate, _: &str, _: &Request) -> Evidence {
        Evidence::unknown("the contract has no gates")
    }
}

pub fn rate(location: Location) -> Result<f64> {
    Ok(DECISIONS as f64 / decide(&location, DECISIONS / CALLERS)?.as_secs_f64())
}

/// The same number of decisions, spread over projects of one new database, with 32 callers each.
pub fn rate_of_projects(url: &str, projects: u64, folder: &std::path::Path) -> Result<f64> {
    let database = Database::new(url, Secret::File(folder.join("secret")), &|name| std::env::var(name).ok())?;
    let each = DECISIONS / CALLERS / projects.max(1);
    let project = |name: String| decide(&Location::in_database(database.clone(), &name, folder.join(&name))?, each);
    let began = Instant::now();
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..projects).map(|number| scope.spawn(move || project(format!("p{number}")))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().ok().context("a project failed")?.map(drop))
    })?;
    Ok((CALLERS * each * projects) as f64 / began.elapsed().as_secs_f64())
}

fn decide(location: &Location, each: u64) -> Result<Duration> {
    let (journal, contract) = (Journal::open(location, assent_gates::redact)?, Contract::parse(CONTRACT)?);
    let start = RunStart {
        agent: "sh".into(),
        agent_version: None,
        responsible: "a".into(),
        instruction: None,
        command: "sh".into(),
        origin: "project".into(),
        contract: contract.digest,
        holder: journal.holder(),
    };
    let authority = Authority::new(journal.clone(), "project", Arc::new(contract), Duration::ZERO);
    let subject = block_on(authority.start_run(start))?;
    let witness: Arc<dyn Witness> = Arc::new(NoGates);
    let caller = async |caller| {
        for n in 0..each {
            let args = json!({"title": "a", "n": caller * each + n});
            let action = Action::Tool { name: "tracker.add".into(), args, version: None };
            match authority.authorize(Request::new(subject.clone(), action), &witness).await? {
                Ruling::Permit(permit) => permit.finish(Outcome::succeeded("ok")),
                Ruling::Refusal(decision) => bail!("refused: {:?}", decision.reasons),
            }
        }
        Ok(())
    };

    let began = Instant::now();
    // The callers are tasks on one thread, as in a server.
    block_on(try_join_all((0..CALLERS).map(caller)))?;
    journal.close()?;
    let took = began.elapsed();
    let stored = Journal::open(location, assent_gates::redact)?.read(State::size);
    ensure!(stored > 2 * CALLERS * each, "only {stored} records were stored");
    Ok(took)
}
