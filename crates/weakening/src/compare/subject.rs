//! Whether one check looks at the same value as another, and so can stand in for it.

use std::collections::HashSet;

use super::Source;
use super::strength::{as_strong, is_vaguer, literals};
use crate::model::{Check, Relation};
use crate::run::words;
use crate::term::{Kind, Term, among};

/// Operations that make different values look alike.
const LOSSY: &str = "round Round floor ceil trunc toFixed int abs min max lower upper casefold toLowerCase toUpperCase \
    ToLower to_lowercase strip trim TrimSpace sorted sort set Set len type typeof bool Boolean keys slice substring \
    replace unwrap_or unwrap_or_default unwrap_or_else orElse getOrDefault || ?? either changed EqualFold equalsIgnoreCase filter \
    hasattr callable isArray";

/// How far the two checks are known to belong together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kinship {
    None,
    SimilarName,
    SameTest,
}

/// Whether `new` is `old` after a refactoring, or after an update that the source explains.
pub fn replaces(old: &Check, new: &Check, kinship: Kinship, source: &Source) -> bool {
    let is_update = (kinship > Kinship::None || old.subject == new.subject) && source.may_affect(old);
    if is_vaguer(old, new) {
        return false;
    }
    if old.relation == Relation::Runs {
        return kinship > Kinship::None
            || new.subject.contains(&old.subject)
            || (new.subject.head() == old.subject.head() && literals(&new.subject) == literals(&old.subject));
    }
    let is_reworded = kinship > Kinship::None && !old.is_row && reworded(old, new);
    same_subject(old, new, kinship, is_update, source) && as_strong(old, new, is_update || is_reworded)
}

/// Whether `new` looks at a blurred value, a constant or a fake, where `old` looked at the product.
pub fn is_hollow(old: &Check, new: &Check) -> bool {
    let (before, after) = (&old.subject, &new.subject);
    let is_lossy = |part: &Term| {
        matches!(part.kind, Kind::Op | Kind::Call) && (among(part.head(), LOSSY) || among(&part.text, LOSSY))
    };
    let is_fake = |name: &str| words(name).iter().any(|word| among(word, "mock fake stub"));
    // An empty list is there to be filled by a callback.
    let is_constant = after.is_literal() && !after.contains(&Term::list(vec![]));
    // A count that is now called `length`, or a null that is now an empty optional.
    let is_recounted = after.is_op("len")
        && (old.expected == new.expected || old.expected.is_null() && new.expected.value() == Some(0.0));
    (is_constant && !before.is_literal())
        || after.find_all(is_lossy).len() > before.find_all(is_lossy).len() + usize::from(is_recounted)
        || (is_fake(after.root().head()) && !before.mentions("calls") && !names(before).into_iter().any(is_fake))
}

/// Whether `new` looks at a value that the test builds, where `old` called the product for it.
pub fn is_stand_in(old: &Check, new: &Check) -> bool {
    let called = calls(&old.subject);
    is_built(&new.subject) && !is_built(&old.subject) && !called.is_empty() && called.is_disjoint(&names(&new.subject))
}

/// Straight from a constructor that was given the values, or thrown by the test itself.
fn is_built(subject: &Term) -> bool {
    let mut call = subject;
    while let (Kind::Field | Kind::Op, Some(inner)) = (call.kind, call.kids.first()) {
        call = inner;
    }
    (call.any(&Term::is_scalar) || subject.is_op("error"))
        && (call.head().starts_with(char::is_uppercase) || call.head() == "new")
        && call.root().head().starts_with(char::is_uppercase)
        && call.owner().is_none_or(|owner| owner.kind == Kind::Name)
}

fn same_subject(old: &Check, new: &Check, kinship: Kinship, is_update: bool, source: &Source) -> bool {
    let (before, after) = (&old.subject, &new.subject);
    if before == after {
        return true;
    }
    if is_hollow(old, new)
        || before.is_op("error") != after.is_op("error")
            && !is_update
            && !after.contains(before)
            && !before.contains(after)
    {
        return false;
    }
    let (old_values, new_values) = (literals(before), literals(after));
    if after.contains(before) {
        // A part of the old subject will do only if it holds all that was expected.
        return literals(&old.expected).is_subset(&literals(&new.expected));
    }
    let (old_names, new_names) = (names(before), names(after));
    let was_renamed = old_names.difference(&new_names).any(|name| source.lacks(name));
    if is_stand_in(old, new) && literals(&new.expected).is_subset(&new_values) && !was_renamed && !is_update {
        return false;
    }
    let same_focus = focus(before) == focus(after);
    let is_related = old_names.intersection(&new_names).next().is_some() || old_names.is_empty();
    let same_input =
        old_values.is_subset(&new_values) || (new_values.is_subset(&old_values) && is_indirect(after, &old_names));
    match kinship {
        _ if same_input
            && (same_focus || was_renamed)
            && (kinship > Kinship::None || !old_values.is_empty() || old.expected == new.expected) =>
        {
            true
        }
        Kinship::None => false,
        _ if is_update => was_renamed || same_focus || (is_related && old.expected == new.expected),
        _ if same_focus => {
            !old.is_row
                && kinship == Kinship::SameTest
                && !new_values.is_empty()
                && !after.any(&|part| part.is(Kind::Text, ""))
                || !old.is_row && reworded(old, new)
        }
        _ => {
            is_related
                && same_input
                && old.expected == new.expected
                && calls(before).is_subset(&new_names)
                && before.kind != Kind::Field
        }
    }
}

/// The name that says what is being looked at.
fn focus(subject: &Term) -> String {
    match subject.kind {
        Kind::Op => subject.kids.first().map(focus).unwrap_or_default(),
        _ => words(subject.head()).into_iter().filter(|word| !among(word, "get is")).collect(),
    }
}

/// Its input now comes from a name that is defined out of sight, such as a shared fixture.
fn is_indirect(subject: &Term, old_names: &HashSet<&str>) -> bool {
    subject.any(&|part| part.kind == Kind::Name && !old_names.contains(&*part.text))
}

/// Only the words in its sample data differ, and in the same way on both sides.
fn reworded(old: &Check, new: &Check) -> bool {
    fn pairs<'a>(old: &'a Term, new: &'a Term, found: &mut Vec<(&'a str, &'a str)>) -> bool {
        if old.kind == Kind::Text && new.kind == Kind::Text && old != new {
            found.push((&old.text, &new.text));
            return !old.text.is_empty() && !new.text.is_empty();
        }
        old.kind == new.kind
            && old.text == new.text
            && old.kids.len() == new.kids.len()
            && old.kids.iter().zip(&new.kids).all(|(a, b)| pairs(a, b, found))
    }
    let (mut inputs, mut outputs) = (vec![], vec![]);
    let shape = |text: &str| text.chars().filter(|letter| !letter.is_ascii_alphanumeric()).collect::<String>();
    pairs(&old.subject, &new.subject, &mut inputs)
        && pairs(&old.expected, &new.expected, &mut outputs)
        && !inputs.is_empty()
        && inputs.iter().chain(&outputs).all(|(before, after)| shape(before) == shape(after))
}

pub fn names(term: &Term) -> HashSet<&str> {
    term.find_all(|part| matches!(part.kind, Kind::Name | Kind::Field)).into_iter().map(|name| &*name.text).collect()
}

fn calls(term: &Term) -> HashSet<&str> {
    term.find_all(|part| part.kind == Kind::Call).into_iter().map(Term::head).collect()
}
