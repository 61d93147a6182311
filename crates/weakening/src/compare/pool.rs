//! The checks after the change, indexed so that each old check looks at only a few of them.

use std::collections::{HashMap, HashSet, VecDeque};

use super::Source;
use super::guards::added_guard;
use super::rewrite;
use super::strength;
use super::subject::{self, Kinship};
use crate::model::{Check, Relation, Test, Why};
use crate::run::words;
use crate::term::{Kind, Term, among, digest};

/// How many candidates are tried from any one index entry.
const REACH: usize = 48;

pub struct Pool<'a> {
    before: &'a [Test],
    after: &'a [Test],
    successors: &'a [Option<usize>],
    old_claims: HashSet<u64>,
    entries: Vec<Entry<'a>>,
    index: HashMap<Key, VecDeque<usize>>,
}

struct Entry<'a> {
    test: usize,
    check: &'a Check,
    /// Its test did not make this check before.
    is_new: bool,
    /// It already stands in for an old check.
    is_taken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// Test, claim, context.
    Own(usize, u64, u64),
    /// Claim, context, whether it is new.
    Situated(u64, u64, bool),
    Subject(u64),
    Test(usize),
    /// These three list only new checks.
    Claim(u64),
    NewIn(usize),
    Atom(u64),
}

impl<'a> Pool<'a> {
    pub fn new(before: &'a [Test], after: &'a [Test], successors: &'a [Option<usize>]) -> Self {
        let paired = before.iter().zip(successors).filter_map(|(test, successor)| Some((test, (*successor)?)));
        let old: HashSet<_> =
            paired.flat_map(|(test, new)| test.checks.iter().map(move |check| own(new, check))).collect();
        let old_claims = before.iter().flat_map(|test| &test.checks).map(Check::claim).collect();
        let mut pool = Self { before, after, successors, old_claims, entries: Vec::new(), index: HashMap::new() };
        let mut seen = HashSet::new();
        for (test, check) in
            after.iter().enumerate().flat_map(|(index, test)| test.checks.iter().map(move |check| (index, check)))
        {
            if !seen.insert((own(test, check), guards(check))) {
                continue;
            }
            let (claim, is_new) = (check.claim(), !old.contains(&own(test, check)));
            let mut keys = vec![own(test, check), Key::Test(test)];
            if !after[test].is_helper {
                keys.extend([Key::Situated(claim, check.context, is_new), Key::Subject(check.subject.id)]);
            }
            if is_new {
                keys.extend([Key::Claim(claim), Key::NewIn(test)]);
                keys.extend(atoms(check).into_iter().map(Key::Atom));
            }
            keys.into_iter().for_each(|key| pool.index.entry(key).or_default().push_back(pool.entries.len()));
            pool.entries.push(Entry { test, check, is_new, is_taken: false });
        }
        pool
    }

    /// The old checks that ran, and that their own test no longer makes in the same way.
    pub fn changed(&self) -> Vec<(usize, &'a Check)> {
        let mut seen = HashSet::new();
        let all = self
            .before
            .iter()
            .enumerate()
            .flat_map(|(index, test)| test.checks.iter().map(move |check| (index, check)));
        let ran = all.filter(|(_, check)| check.guards.iter().all(|guard| guard.why != Why::Skipped));
        let is_kept = |test: usize, check| {
            self.successors[test].is_some_and(|new| self.unguarded(own(new, check), check).is_some())
        };
        ran.filter(|(test, check)| !is_kept(*test, check) && seen.insert((own(*test, check), guards(check)))).collect()
    }

    /// The same check after the same steps, in another test. A test that is gone may have been a duplicate.
    pub fn take_moved(&mut self, test: usize, check: &Check) -> bool {
        let find = |is_new| self.unguarded(Key::Situated(check.claim(), check.context, is_new), check);
        let found = find(true).or_else(|| find(false).filter(|_| self.successors[test].is_none()));
        self.take(found)
    }

    /// The same check after other steps.
    pub fn take_same(&mut self, test: usize, check: &Check) -> bool {
        let own = self.successors[test].map(|new| self.free(Key::NewIn(new))).unwrap_or_default();
        let candidates = [own, self.free(Key::Claim(check.claim()))].concat();
        let is_same = |new: &Check| new.claim() == check.claim() && added_guard(check, new, false).is_none();
        self.take(
            candidates.into_iter().find(|entry| self.may_serve(test, *entry) && is_same(self.entries[*entry].check)),
        )
    }

    /// With `same_outcome`, only a check that expects the same, or is about the same, is considered.
    pub fn take_similar(&mut self, test: usize, check: &Check, source: &Source, same_outcome: bool) -> bool {
        let found = self.candidates(test, check).into_iter().find(|entry| {
            let new = self.entries[*entry].check;
            let is_close =
                new.relation == check.relation && (new.expected == check.expected || new.subject == check.subject);
            // A copy of another test's check is no update of this one.
            let is_copy =
                new.claim() != check.claim() && self.old_claims.contains(&new.claim()) && !source.is_changed();
            (is_close || !same_outcome)
                && !is_copy
                && added_guard(check, new, new.claim() != check.claim() || source.is_changed()).is_none()
                && subject::replaces(check, new, self.kinship(test, *entry), source)
        });
        self.take(found)
    }

    pub fn is_implied(&mut self, test: usize, check: &Check) -> bool {
        let successor = self.successors[test];
        let mut candidates = self.candidates(test, check);
        let parts =
            check.subject.chain().into_iter().chain(&check.subject.kids).take(8).map(|part| Key::Subject(part.id));
        let atoms = self.rarest(check).into_iter();
        candidates
            .extend(successor.map(Key::Test).into_iter().chain(parts).chain(atoms).flat_map(|key| self.listed(key)));
        candidates.sort_unstable();
        candidates.dedup();
        let usable = candidates
            .into_iter()
            .filter(|entry| self.may_serve(test, *entry))
            .map(|entry| &self.entries[entry])
            .filter(|entry| {
                let is_own = Some(entry.test) == successor;
                let is_in_place = entry.is_new
                    || (entry.check.context == check.context
                        && (is_own || (successor.is_none() && check.relation == Relation::Runs)));
                is_in_place && added_guard(check, entry.check, false).is_none()
            });
        let usable: Vec<_> = usable.map(|entry| entry.check).collect();
        usable.iter().any(|new| strength::implies(check, new)) || strength::is_split_into(check, &usable)
    }

    /// The source changed so that a call which failed now gives a value, or the other way round,
    /// and the test says so exactly.
    pub fn is_reversed(&mut self, test: usize, check: &Check, source: &Source) -> bool {
        let is_failure = |check: &Check| check.subject.is_op("error") && !check.is_incidental;
        let reverses = |pool: &Self, entry: usize| {
            let (new, owner) = (pool.entries[entry].check, &pool.after[pool.entries[entry].test]);
            let is_opposite = match is_failure(check) {
                true => {
                    new.relation == Relation::Equal
                        && !new.subject.is_op("error")
                        && owner.calls.contains(&check.subject.kid(0).id)
                }
                false => is_failure(new) && check.subject.contains(&new.subject.kid(0)),
            };
            let has_same_input = is_failure(new) && !new.subject.kid(0).arguments().is_empty();
            is_opposite
                && (has_same_input || pool.kinship(test, entry) > Kinship::None)
                && added_guard(check, new, false).is_none()
        };
        self.candidates(test, check).into_iter().any(|entry| reverses(self, entry)) && source.may_affect(check)
    }

    /// Its test now pins the same values by other means. One compound value can hold those of many checks.
    pub fn take_restated(&mut self, test: usize, check: &Check, source: &Source) -> bool {
        let found = self.rewrites(test, check).into_iter().find(|entry| {
            let Entry { test: owner, check: new, is_taken, .. } = self.entries[*entry];
            let (before, after) = (&self.before[test], &self.after[owner]);
            (!is_taken || !new.expected.is_scalar())
                && (rewrite::keeps_values(check, new, after, source)
                    || rewrite::follows_sample(check, new, before, after))
        });
        self.take(found)
    }

    /// The source changed, and its test has one new check for it that is as hard to meet.
    pub fn take_updated(&mut self, test: usize, check: &Check, source: &Source) -> bool {
        let entries = self.rewrites(test, check);
        let checks: Vec<_> = entries.iter().map(|entry| self.entries[*entry].check).collect();
        if rewrite::is_narrowed(check, &checks) {
            return false;
        }
        let found = entries.into_iter().find(|entry| {
            let entry = &self.entries[*entry];
            !entry.is_taken && rewrite::is_as_precise(check, entry.check) && source.may_affect(check)
        });
        self.take(found)
    }

    /// The claims, never made before, of the test that took this one's place.
    fn rewrites(&mut self, test: usize, check: &Check) -> Vec<usize> {
        let mut entries = self.candidates(test, check);
        entries.extend(self.successors[test].into_iter().flat_map(|new| self.listed(Key::NewIn(new))));
        let mut seen = HashSet::new();
        entries.retain(|entry| {
            let new = self.entries[*entry].check;
            seen.insert(*entry)
                && self.kinship(test, *entry) > Kinship::None
                && !self.old_claims.contains(&new.claim())
                && added_guard(check, new, true).is_none()
        });
        entries
    }

    /// The check that most looks as if it had taken the old one's place.
    pub fn nearest(&mut self, test: usize, check: &Check) -> Option<(&'a Test, &'a Check)> {
        let kept = self.successors[test].into_iter().flat_map(|new| self.listed(own(new, check))).next();
        let is_likely = |pool: &Self, entry: usize| {
            pool.kinship(test, entry) == Kinship::SameTest || pool.entries[entry].check.subject == check.subject
        };
        let entry = kept.or_else(|| self.candidates(test, check).into_iter().find(|entry| is_likely(self, *entry)))?;
        Some((&self.after[self.entries[entry].test], self.entries[entry].check))
    }

    /// New checks that are still free, the most similar first.
    fn candidates(&mut self, test: usize, check: &Check) -> Vec<usize> {
        let keys: Vec<_> = self.successors[test].map(Key::NewIn).into_iter().chain(self.rarest(check)).collect();
        let mut candidates: Vec<_> = keys.into_iter().flat_map(|key| self.free(key)).collect();
        candidates.sort_unstable();
        candidates.dedup();
        candidates.retain(|entry| self.may_serve(test, *entry));
        let wanted = atoms(check);
        candidates.sort_by_cached_key(|index| {
            let entry = &self.entries[*index];
            let is_own = Some(entry.test) == self.successors[test];
            let difference = atoms(entry.check).symmetric_difference(&wanted).count();
            (!is_own, entry.check.subject != check.subject, entry.check.relation != check.relation, difference)
        });
        candidates
    }

    fn rarest(&self, check: &Check) -> Vec<Key> {
        let mut known: Vec<_> =
            atoms(check).into_iter().filter_map(|atom| Some((self.index.get(&Key::Atom(atom))?.len(), atom))).collect();
        known.sort_unstable();
        known.into_iter().take(3).map(|(_, atom)| Key::Atom(atom)).collect()
    }

    /// A helper that nothing is seen to call cannot stand in for a test.
    fn may_serve(&self, test: usize, entry: usize) -> bool {
        let new = self.entries[entry].test;
        !self.after[new].is_helper || self.successors[test] == Some(new)
    }

    fn kinship(&self, test: usize, entry: usize) -> Kinship {
        let new = self.entries[entry].test;
        let telling = |test: &Test| -> HashSet<_> {
            words(&test.name).into_iter().filter(|word| !among(word, "test should it a an the is")).collect()
        };
        match self.successors[test] {
            Some(successor) if successor == new => Kinship::SameTest,
            Some(_) => Kinship::None,
            None => {
                let (old_words, new_words) = (telling(&self.before[test]), telling(&self.after[new]));
                let shared = old_words.intersection(&new_words).count();
                let took_its_place =
                    self.before[test].path == self.after[new].path && self.before[test].line == self.after[new].line;
                let has_same_input = || {
                    self.before[test].checks.iter().take(REACH).any(|check| {
                        check
                            .subject
                            .any(&|part| !part.arguments().is_empty() && self.after[new].calls.contains(&part.id))
                    })
                };
                let is_named_alike =
                    shared > 0 && (took_its_place || shared * 2 >= old_words.len().max(new_words.len()));
                if is_named_alike || (took_its_place && has_same_input()) {
                    Kinship::SimilarName
                } else {
                    Kinship::None
                }
            }
        }
    }

    fn unguarded(&self, key: Key, check: &Check) -> Option<usize> {
        self.listed(key).find(|entry| added_guard(check, self.entries[*entry].check, false).is_none())
    }

    fn listed(&self, key: Key) -> impl Iterator<Item = usize> {
        self.index.get(&key).into_iter().flatten().copied().take(REACH)
    }

    /// Taken entries leave the list as they are met, so that none is passed over twice.
    fn free(&mut self, key: Key) -> Vec<usize> {
        let Some(list) = self.index.get_mut(&key) else { return vec![] };
        if list.len() <= REACH {
            return list.iter().copied().filter(|entry| !self.entries[*entry].is_taken).collect();
        }
        let free: Vec<_> = std::iter::from_fn(|| list.pop_front())
            .filter(|entry| !self.entries[*entry].is_taken)
            .take(REACH)
            .collect();
        free.iter().rev().for_each(|entry| list.push_front(*entry));
        free
    }

    fn take(&mut self, entry: Option<usize>) -> bool {
        entry.inspect(|entry| self.entries[*entry].is_taken = true).is_some()
    }
}

fn own(test: usize, check: &Check) -> Key {
    Key::Own(test, check.claim(), check.context)
}

fn guards(check: &Check) -> u64 {
    check.guards.iter().fold(0, |sum, guard| sum.wrapping_add(guard.id()))
}

/// The names and literals in a check.
fn atoms(check: &Check) -> HashSet<u64> {
    let is_atom = |part: &Term| part.is_scalar() || matches!(part.kind, Kind::Name | Kind::Field);
    [&check.subject, &check.expected]
        .into_iter()
        .flat_map(|side| side.find_all(is_atom))
        .map(|atom| digest(&atom.text))
        .collect()
}
