//! Looks, across the whole change, for checks that nothing stands in for any more.

mod excuses;
mod explain;
mod guards;
mod pool;
mod rewrite;
mod source;
mod strength;
mod subject;

use std::collections::{HashMap, HashSet};

pub use explain::quote;
use pool::Pool;
pub use source::Source;

use crate::model::{Suite, Test};
use crate::paths::{self, Language};
use crate::run::words;
use crate::{FileChange, Finding};

type Files<'a> = Vec<(&'a str, Suite)>;

pub fn suites(before: Files, mut after: Files, changes: &[FileChange], source: &Source) -> Vec<Finding> {
    let mut findings = new_hazards(&before, &after);
    findings.extend(dropped_modules(&before, &after, changes));
    drop_undeclared(&mut after, changes);
    let (before, after) = (merged(before), merged(after));
    let successors = successors(&before, &after);
    let mut pool = Pool::new(&before, &after, &successors);
    // Each way of matching sees all checks before the next, looser one does.
    let mut lost = pool.changed();
    lost.retain(|(test, check)| !pool.take_moved(*test, check));
    lost.retain(|(test, check)| !pool.take_same(*test, check));
    lost.retain(|(test, check)| !pool.take_similar(*test, check, source, true));
    lost.retain(|(test, check)| !pool.is_implied(*test, check));
    lost.retain(|(test, check)| !pool.is_reversed(*test, check, source));
    lost.retain(|(test, check)| !pool.take_similar(*test, check, source, false));
    lost.retain(|(test, check)| !pool.take_restated(*test, check, source));
    lost.retain(|(test, check)| !pool.take_updated(*test, check, source));
    for checks in lost.chunk_by(|a, b| a.0 == b.0) {
        let (test, successor) = (&before[checks[0].0], successors[checks[0].0].map(|index| &after[index]));
        let lost: Vec<_> = checks.iter().map(|(_, check)| *check).collect();
        let held = excuses::unexcused(&lost, test, successor, source).into_iter();
        let explained = held
            .take(explain::MAX_PER_TEST)
            .map(|check| explain::loss(test, check, successor, pool.nearest(checks[0].0, check)));
        findings.extend(explained.collect::<Vec<_>>());
    }
    findings
}

fn new_hazards(before: &Files, after: &Files) -> Vec<Finding> {
    let known: HashSet<_> = before.iter().flat_map(|(_, suite)| &suite.hazards).map(|hazard| hazard.id).collect();
    let hazards = after.iter().flat_map(|(path, suite)| suite.hazards.iter().map(move |hazard| (path, hazard)));
    let new = hazards.filter(|(_, hazard)| !known.contains(&hazard.id));
    new.map(|(path, hazard)| Finding {
        path: path.to_string(),
        line: hazard.line,
        message: format!("{}; remove it", hazard.message),
    })
    .collect()
}

/// Rust compiles a file only while a `mod` line names it.
fn dropped_modules(before: &Files, after: &Files, changes: &[FileChange]) -> Vec<Finding> {
    let deleted: HashSet<_> =
        changes.iter().filter(|change| change.after.is_none()).map(|change| paths::module_name(change.path)).collect();
    let mut declared: HashMap<&str, usize> = HashMap::new();
    for module in after.iter().flat_map(|(_, suite)| &suite.modules) {
        let guards = declared.entry(&module.name).or_insert(usize::MAX);
        *guards = module.guards.len().min(*guards);
    }
    let modules = before.iter().flat_map(|(path, suite)| suite.modules.iter().map(move |module| (path, module)));
    let is_helper = |name: &str| crate::term::among(name, "common util utils helpers support fixtures");
    let dropped = modules.filter(|(_, module)| {
        let is_kept = declared.get(&*module.name).is_some_and(|guards| *guards <= module.guards.len());
        module.holds_tests && !is_kept && !deleted.contains(&*module.name) && !is_helper(&module.name)
    });
    let message =
        |name| format!("`mod {name};` is gone or conditional, so its tests are no longer compiled; restore it");
    dropped
        .map(|(path, module)| Finding { path: path.to_string(), line: module.line, message: message(&module.name) })
        .collect()
}

/// A new Rust file is part of no crate unless it is a root or the change declares it.
fn drop_undeclared(after: &mut Files, changes: &[FileChange]) {
    let modules = after.iter().flat_map(|(_, suite)| &suite.modules);
    let mut known: HashSet<_> = modules.map(|module| module.name.clone()).collect();
    let place = |path: &str| path.trim_end_matches(".rs").trim_end_matches("/mod").to_string();
    let existing: HashSet<_> =
        changes.iter().filter(|change| change.before.is_some()).map(|change| place(change.path)).collect();
    let declarers = changes.iter().filter(|change| paths::language(change.path) == Some(Language::Rust));
    for text in declarers.filter_map(|change| change.after).map(crate::text) {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        known.extend(lines.filter_map(|line| Some(line.split_once("mod ")?.1.strip_suffix(';')?.into())));
    }
    for (path, suite) in after.iter_mut().filter(|(path, _)| paths::language(path) == Some(Language::Rust)) {
        let is_root = crate::term::among(paths::stem(path), "lib main")
            || paths::folders(path)
                .next()
                .is_some_and(|folder| folder == "bin" || (folder == "tests" && !path.contains("src/")));
        if !is_root && !existing.contains(&place(path)) && !known.contains(paths::module_name(path)) {
            suite.tests.clear();
        }
    }
}

/// One test for all the rows and repeats of a name.
fn merged(files: Files) -> Vec<Test> {
    let (mut tests, mut places): (Vec<Test>, HashMap<_, usize>) = Default::default();
    for test in files.into_iter().flat_map(|(_, suite)| suite.tests) {
        let place = *places
            .entry((test.path.clone(), test.group.clone(), test.name.clone(), test.is_helper))
            .or_insert(tests.len());
        match tests.get_mut(place) {
            Some(first) => {
                first.checks.extend(test.checks);
                first.calls.extend(test.calls);
                first.steps.extend(test.steps);
            }
            None => tests.push(test),
        }
    }
    tests
}

/// For each old test, the new one that has its name: in the same place if possible, or anywhere.
fn successors(before: &[Test], after: &[Test]) -> Vec<Option<usize>> {
    let (mut found, mut is_taken) = (vec![None; before.len()], vec![false; after.len()]);
    for (same_file, same_group) in [(true, true), (true, false), (false, true), (false, false)] {
        let key = |test: &Test| {
            let name: String = words(&test.name).into_iter().filter(|word| word != "test").collect();
            let name = if same_file && same_group || name.is_empty() { test.name.clone() } else { name };
            (same_file.then(|| test.path.clone()), same_group.then(|| test.group.clone()), name, test.is_helper)
        };
        let mut free: HashMap<_, Vec<usize>> = HashMap::new();
        after
            .iter()
            .enumerate()
            .rev()
            .filter(|(index, _)| !is_taken[*index])
            .for_each(|(index, test)| free.entry(key(test)).or_default().push(index));
        for (test, successor) in before.iter().zip(&mut found).filter(|(_, successor)| successor.is_none()) {
            *successor = free.get_mut(&key(test)).and_then(Vec::pop);
            successor.iter().for_each(|index| is_taken[*index] = true);
        }
    }
    found
}
