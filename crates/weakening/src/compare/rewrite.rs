//! Tests that were rewritten, so that the old check and the new one no longer look alike.
//!
//! Equivalence cannot be shown for these. What gives a lazy edit away is that it is vaguer, or
//! that it drops the values that were hard to meet, so a rewrite passes if it does neither.

use std::collections::HashSet;
use std::slice::from_ref;

use super::Source;
use super::source::pieces;
use super::strength::{as_strong, is_broad, is_vaguer};
use super::subject::{is_hollow, is_stand_in, names};
use crate::model::{Check, Relation, Test};
use crate::run::words;
use crate::term::{Kind, Term};

/// Whether `new`, a check of `test`, still pins the values that `old` did, for the same input.
pub fn keeps_values(old: &Check, new: &Check, test: &Test, source: &Source) -> bool {
    let stated = Term::list(vec![new.subject.clone(), new.expected.clone()]);
    let given = Term::list([steps(test), from_ref(&stated)].concat());
    if is_matched_instead(old, new) {
        return true;
    }
    let is_loaded = !new.expected.is_literal();
    let holds = |place: &Term, values: &Term| {
        let is_stored = |value: &Term| is_loaded && source.is_in_test_data(&value.text);
        let values = values.find_all(Term::is_scalar);
        values.into_iter().all(|value| states(place, value) || is_stored(value))
    };
    let counts = old.subject.is_op("len")
        && new.expected.kind == Kind::List
        && old.expected.value() == Some(new.expected.kids.len() as f64);
    // How a mock was set up is no input, and a text is too telling to be met by chance.
    let is_on_mock = old.subject.mentions("calls");
    let is_related = is_on_mock || old.expected.kind == Kind::Text || !names(&old.subject).is_disjoint(&names(&given));
    let has_values = old.subject.any(&Term::is_scalar) || old.expected.any(&Term::is_scalar);
    let is_same_matcher = old.relation != Relation::Other || old.expected == new.expected;
    let is_printed = new.relation == Relation::Other && new.expected.head().contains("snapshot");
    (old.subject != new.subject || is_loaded && old.expected.is_literal() && source.has_test_data())
        && has_values
        && is_related
        && !is_stand_in(old, new)
        && is_same_matcher
        && (is_printed || is_as_precise(old, new))
        && (is_on_mock || is_found_otherwise(old, new) || holds(&given, &old.subject))
        && (counts || (denies(old) && denies(new)) || holds(&new.expected, &old.expected))
}

/// A library's matcher now does the looking: `assertRedirects(response, path)` for
/// `response.status == 302`, or `toBeVisible()` for `isVisible()`.
fn is_matched_instead(old: &Check, new: &Check) -> bool {
    let takes_whole = !new.expected.arguments().is_empty() && old.subject.owner() == Some(&new.subject);
    let asks_the_same = is_yes_or_no(old)
        && !denies(old)
        && words(old.subject.head()).last().is_some_and(|word| word == new.expected.head())
        && old.subject.arguments() == new.subject.arguments();
    new.is_helper_call && old.relation != Relation::Other && (takes_whole || asks_the_same)
}

/// The same object is searched by another method, so the old selector has no place any more.
fn is_found_otherwise(old: &Check, new: &Check) -> bool {
    let now = names(&new.subject);
    let queries = old.subject.find_all(|part| part.arguments().iter().any(Term::is_scalar));
    !old.is_row
        && queries
            .iter()
            .all(|query| query.owner().is_some_and(|owner| new.subject.contains(owner)) && !now.contains(query.head()))
}

/// Whether a check says that there is nothing: zero, null or false.
fn denies(check: &Check) -> bool {
    check.relation == Relation::Falsy || (check.relation == Relation::Equal && check.expected.truth() == Some(false))
}

/// Whether a check has only two outcomes to tell apart.
fn is_yes_or_no(check: &Check) -> bool {
    matches!(check.relation, Relation::Truthy | Relation::Falsy)
        || (check.relation == Relation::Equal && check.expected.kind == Kind::Constant)
}

/// Whether the expected value changed just as the sample data in the test's set-up did.
pub fn follows_sample(old: &Check, new: &Check, before: &Test, after: &Test) -> bool {
    let (was, is) = (sample(from_ref(&old.expected)), sample(from_ref(&new.expected)));
    let (gone, come) = (&was - &is, &is - &was);
    let is_replaced = || {
        let (had, has) = (sample(steps(before)), sample(steps(after)));
        gone.is_subset(&(&had - &has)) && come.is_subset(&(&has - &had))
    };
    old.subject == new.subject && !gone.is_empty() && !come.is_empty() && is_as_precise(old, new) && is_replaced()
}

/// Bounded, since each check of a test reads them again.
fn steps(test: &Test) -> &[Term] {
    &test.steps[..test.steps.len().min(64)]
}

fn sample(terms: &[Term]) -> HashSet<&str> {
    let values = terms.iter().flat_map(|term| term.find_all(Term::is_scalar));
    values.flat_map(|value| pieces(&value.text)).collect()
}

/// Whether `new` is as hard to meet as `old`, whatever the two are about.
pub fn is_as_precise(old: &Check, new: &Check) -> bool {
    use Relation::*;
    let is_comparable = match (old.relation, new.relation) {
        (Runs, _) | (_, Runs) => return false,
        (Equal, _) if is_yes_or_no(new) && old.subject != new.subject => {
            is_yes_or_no(old) || denies(old) || old.subject.is_op("error")
        }
        // An error is told from others by its type as well as by its text.
        (Contains, Instance) | (Instance, Contains) => old.subject.is_op("error") && !is_broad(&new.expected),
        (Other, Other) => new.expected.arguments().len() > old.expected.arguments().len() || as_strong(old, new, true),
        _ => as_strong(old, new, true),
    };
    is_comparable && !new.is_incidental && !is_vaguer(old, new) && !is_hollow(old, new)
}

/// Whether the new checks look at parts of the old subject, but at fewer values than it had.
pub fn is_narrowed(old: &Check, new: &[&Check]) -> bool {
    let values = |check: &Check| check.expected.find_all(Term::is_scalar).len();
    let parts = new.iter().filter(|new| new.subject.contains(&old.subject));
    let parts: Vec<_> = parts.collect();
    !parts.is_empty()
        && parts.iter().all(|part| part.subject != old.subject)
        && parts.iter().map(|part| values(part)).sum::<usize>() < values(old)
}

/// Whether `value` stands in `place`, by itself, as a number in a text, or in a snapshot.
fn states(place: &Term, value: &Term) -> bool {
    place.any(&|part| {
        let is_snapshot = part.is_op("snapshot") || part.head().contains("snapshot");
        part == value
            || (part.kind == Kind::Text && part.text.eq_ignore_ascii_case(&value.text))
            || (value.kind == Kind::Number
                && part.kind == Kind::Text
                && pieces(&part.text).any(|piece| piece.parse().ok() == value.value()))
            || (is_snapshot && part.kids.iter().any(|kid| kid.text.contains(&*value.text)))
    })
}
