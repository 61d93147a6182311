//! Whether one check says as much as another about the same value.

use std::collections::HashSet;

use crate::model::{Check, Relation, Rigour};
use crate::run::is_wildcard;
use crate::term::{Kind, Term, among};

const BROAD: &str = "Exception BaseException Throwable Error RuntimeException object Object";

/// Whether `new` leaves open what `old` fixed, or takes its expected value from the product.
pub fn is_vaguer(old: &Check, new: &Check) -> bool {
    let wildcards = |check: &Check| check.expected.find_all(is_wildcard).len();
    let is_opened = wildcards(new) > wildcards(old)
        && old.relation == new.relation
        && pinned(&new.expected) < pinned(&old.expected);
    let echoes = |check: &Check| {
        let is_same_call =
            |part: &Term| [part.kind, check.subject.kind] == [Kind::Call; 2] && part.head() == check.subject.head();
        check.expected.any(&is_same_call) || (check.expected.contains(&check.subject) && !check.subject.is_literal())
    };
    let has_alternative = among(&new.expected.text, "| || or_pattern") && new.expected.kids.contains(&old.expected);
    new.rounds < old.rounds || is_opened || has_alternative || (echoes(new) && !echoes(old))
}

/// How many values an expectation fixes.
fn pinned(expected: &Term) -> usize {
    let inner = || expected.kids.iter().map(pinned).sum::<usize>();
    match expected.kind {
        _ if is_wildcard(expected) => 0,
        Kind::Record => inner() + usize::from(!expected.text.is_empty()),
        Kind::List | Kind::Pair | Kind::Call => inner(),
        _ => 1,
    }
}

/// Whether `new` says at least as much, given that both are about the same value.
pub fn as_strong(old: &Check, new: &Check, may_differ: bool) -> bool {
    use Relation::*;
    let (before, after) = (&old.expected, &new.expected);
    let is_same = before == after
        || (!before.is_scalar()
            && literals(before) == literals(after)
            && (!literals(before).is_empty() || heads(before) == heads(after)));
    let is_printed = after.is_op("snapshot") && before.is_literal() && mentions_all(after, before);
    let is_converted = (after.kind == Kind::Call || after.is_op("type_conversion_expression"))
        && after.kids.get(1..) == Some(std::slice::from_ref(before));
    // The value of a library's constant, such as `HTTPStatus.CREATED`, is out of sight.
    let is_named = |number: &Term, name: &Term| {
        number.kind == Kind::Number
            && name.kind == Kind::Field
            && name.text.starts_with(char::is_uppercase)
            && !name.any(&|part| part.kind == Kind::Call)
    };
    let is_same = is_same || is_converted || is_named(before, after) || is_named(after, before);
    let agrees = is_same || is_printed || may_differ;
    let is_something = !after.is_null() && after.truth() != Some(false);
    let gap = before.value().zip(after.value()).map(|(before, after)| after - before);
    match (old.relation, new.relation) {
        (Equal, Equal) => {
            let is_laxer = matches!(
                (old.rigour, new.rigour),
                (Rigour::Strict, Rigour::Structural) | (Rigour::Usual, Rigour::Coercing)
            );
            let stops_failing =
                old.subject.is_op("error") && new.subject.is_op("error") && after.is_null() != before.is_null();
            agrees && !is_laxer && (may_differ || !stops_failing)
        }
        (Near, Equal) => agrees,
        // Floats are better compared with a tolerance at the level of rounding.
        (Equal, Near) => {
            agrees
                && new
                    .margin
                    .value()
                    .zip(before.value())
                    .is_some_and(|(margin, value)| margin <= 1.01e-6 * value.abs().max(1.0))
        }
        (Near, Near) => {
            // A relative tolerance grows with the expected value.
            let growth = before
                .value()
                .zip(after.value())
                .filter(|(before, _)| *before != 0.0)
                .map_or(1.0, |(before, after)| (after / before).abs().max(1.0));
            let is_rounding = |margin: f64| margin <= 1.01e-6 * before.value().map_or(1.0, f64::abs).max(1.0);
            agrees
                && old.margin.value().zip(new.margin.value()).map_or(old.margin == new.margin, |(old, new)| {
                    new <= old * growth * 1.001 || (is_rounding(new) && new <= old * 100.0)
                })
        }
        (Truthy, Truthy) | (Falsy, Falsy) => true,
        (Truthy, Equal) | (Falsy, Equal) => is_something == (old.relation == Truthy) || may_differ,
        (Truthy, Falsy) | (Falsy, Truthy) => may_differ,
        (Truthy, Near | Above | Contains | Instance) => true,
        (Truthy, Other) => after.kind == Kind::Call && !new.subject.is_op("||"),
        (Differs, Equal) => before != after || may_differ && !old.subject.is_op("error"),
        (Differs, Differs) => agrees && (before.is_null() || !after.is_null()),
        (Differs, Truthy | Near | Above | AtLeast | Contains | Instance) => before.truth() == Some(false),
        (Above, Above) | (AtLeast, AtLeast | Above) => gap.map_or(agrees, |gap| gap >= 0.0),
        (Above, AtLeast) => gap.is_some_and(|gap| gap > 0.0),
        (Below, Below) | (AtMost, AtMost | Below) => gap.map_or(agrees, |gap| gap <= 0.0),
        (Below, AtMost) => gap.is_some_and(|gap| gap < 0.0),
        (Above | AtLeast | Below | AtMost, Near) => true,
        (Contains, Contains) => {
            let is_text = before.kind == Kind::Text && after.kind == Kind::Text;
            let (whole, part) = (plain(&before.text), plain(&after.text));
            let is_vaguer = if is_text {
                whole.contains(&part) && whole != part || after.text.contains(".*") && !before.text.contains(".*")
            } else {
                after.size < before.size
            };
            !is_vaguer
                && (agrees
                    || (is_text && part.contains(&whole))
                    || (!is_text && literals(before).is_subset(&literals(after))))
        }
        (Lacks, Lacks) => agrees,
        (Instance, Instance) => {
            before == after
                || (is_broad(before) && after.size <= before.size)
                || before.kids.contains(after)
                || (may_differ && !is_broad(after) && after.size <= before.size)
        }
        (Other, Other) => {
            is_same
                || (may_differ
                    && before.head() == after.head()
                    && after.size >= before.size
                    && new.subject.size <= old.subject.size + 2)
        }
        (Contains, Equal) => may_differ || !before.is_literal() || !after.is_literal() || mentions_all(after, before),
        (Above | AtLeast | Below | AtMost | Lacks | Instance | Other, Equal) => {
            !after.is_null() || old.relation == Other
        }
        _ => false,
    }
}

pub fn is_broad(kind: &Term) -> bool {
    kind.mentions(BROAD)
}

/// Whether `new`, which may be serving another purpose already, also settles `old`.
pub fn implies(old: &Check, new: &Check) -> bool {
    use Relation::*;
    let (before, after) = (&old.subject, &new.subject);
    let asks_little =
        matches!(old.relation, Truthy | Runs) || (old.relation == Differs && old.expected.truth() == Some(false));
    let whole = if before.is_op("len") { before.kid(0) } else { before.clone() };
    let is_open = new.expected.any(&is_wildcard);
    match new.relation {
        _ if before == after && old.relation != Runs && as_strong(old, new, false) => {
            !is_open && new.rounds >= old.rounds
        }
        // A helper out of sight is given both the value and what is expected of it.
        Other
            if new.expected.kind == Kind::Call
                && !new.expected.arguments().is_empty()
                && new.relation != old.relation =>
        {
            let given = Term::list(vec![after.clone(), new.expected.clone()]);
            new.is_helper_call
                && literals(&old.expected).is_subset(&literals(&given))
                && (before.contains(after) || given.contains(before) || literals(before).is_subset(&literals(&given)))
        }
        _ if old.relation == Runs => after.contains(before),
        // Looking inside a value shows that it is there.
        Equal | Near | Contains | Instance | Above | Truthy | Other
            if asks_little && after != before && after.contains(&whole) =>
        {
            !after.mentions("unwrap_or unwrap_or_default ?? || either changed")
                && after.is_op("error") == before.is_op("error")
                && !new.expected.is_null()
                && (!before.is_op("len") || !after.is_op("len") || new.expected.truth() != Some(false))
        }
        // `x == [1, 2]` settles `len(x) == 2` and `x[0] == 1`.
        Equal if before != after && before.contains(after) && !is_open && !before.is_op("error") => {
            match (before.is_op("len"), new.expected.kind) {
                (true, _) if whole.is_op("calls") => asks_little,
                (true, Kind::List) if old.relation == Equal && whole == *after => {
                    old.expected.value() == Some(new.expected.kids.len() as f64)
                }
                (true, _) => !new.expected.is_null(),
                _ => !new.expected.is_scalar() && (old.relation != Equal || mentions_all(&new.expected, &old.expected)),
            }
        }
        Contains if new.expected.kind == Kind::Record && old.relation == Equal => {
            let inside = |part: &Term| part.is(Kind::Pair, &before.text) && part.kid(0) == old.expected;
            before.kind == Kind::Field && is_same_call(before.kid(0), after) && new.expected.any(&inside)
        }
        Truthy => before.is_op("len") && whole == *after && asks_little,
        Falsy => before.is_op("len") && whole == *after && old.relation == Equal && old.expected.truth() == Some(false),
        Equal if old.relation == Falsy => {
            after.is_op("len") && after.kid(0) == *before && new.expected.truth() == Some(false)
        }
        Differs => old.relation == Truthy && after.is_op("len") && after.kid(0) == *before,
        _ => false,
    }
}

/// Whether several checks of a value's parts together say what `old` said of the whole.
pub fn is_split_into(old: &Check, parts: &[&Check]) -> bool {
    let is_part = |new: &&&Check| {
        matches!(new.relation, Relation::Equal | Relation::Near)
            && new.subject != old.subject
            && new.subject.contains(&old.subject)
    };
    let parts: Vec<_> = parts.iter().filter(is_part).collect();
    let covered: HashSet<_> = parts.iter().flat_map(|new| literals(&new.expected)).collect();
    let counts = old.expected.kind != Kind::List
        || parts.iter().any(|new| new.subject.is_op("len"))
        || parts.len() >= old.expected.kids.len();
    parts.len() > 1
        && old.relation != Relation::Other
        && counts
        && !old.expected.is_scalar()
        && literals(&old.expected).is_subset(&covered)
}

/// Alike but for how the function is qualified.
fn is_same_call(outer: Term, other: &Term) -> bool {
    outer.contains(other)
        || (outer.kind == Kind::Call && outer.head() == other.head() && outer.arguments() == other.arguments())
}

fn mentions_all(whole: &Term, part: &Term) -> bool {
    let (values, text) = (literals(whole), plain(&whole.to_string()));
    part.find_all(Term::is_scalar).iter().all(|value| {
        values.contains(&value.id)
            || ((value.kind == Kind::Text || whole.is_op("snapshot")) && text.contains(&plain(&value.text)))
    })
}

/// Without the signs that a pattern adds to a text.
fn plain(text: &str) -> String {
    text.replace(['^', '$', '\\'], "").replace(".*", "")
}

pub fn literals(term: &Term) -> HashSet<u64> {
    term.find_all(Term::is_scalar).iter().map(|value| value.id).collect()
}

/// The name that a value ends in, or those of a list's items.
fn heads(term: &Term) -> Vec<&str> {
    if term.kind == Kind::List { term.kids.iter().flat_map(heads).collect() } else { vec![term.head()] }
}
