//! Puts a lost check into words.

use super::guards::added_guard;
use crate::Finding;
use crate::model::{Check, Guard, Relation, Test, Why};

pub const MAX_PER_TEST: usize = 3;
const MAX_QUOTE: usize = 120;

pub fn loss(test: &Test, old: &Check, successor: Option<&Test>, nearest: Option<(&Test, &Check)>) -> Finding {
    let name = quote(&test.name);
    let at = |test: &Test, line, message| Finding { path: test.path.clone(), line, message };
    match (nearest, successor) {
        (Some((place, new)), _) if new.relation != Relation::Runs || old.relation == Relation::Runs => {
            match added_guard(old, new, false) {
                Some(guard)
                    if matches!(guard.why, Why::Conditional | Why::Swallowed | Why::Unawaited | Why::Mocked) =>
                {
                    at(place, new.line, format!("in {name}, the check {} {}", claim(old), effect(guard)))
                }
                Some(guard) => at(place, place.line, format!("{name} {}", effect(guard))),
                None => {
                    let advice =
                        "which is not as strong or is not explained by a change to the source; restore the check";
                    at(
                        place,
                        new.line,
                        format!("{name} checked {} and now checks {}, {advice}", claim(old), claim(new)),
                    )
                }
            }
        }
        (_, Some(place)) => {
            let cause = "the assertion or its row was removed, cannot be reached or cannot fail; restore it";
            at(place, place.line, format!("{name} no longer checks {}: {cause}", claim(old)))
        }
        _ => at(
            test,
            test.line,
            format!("{name} was removed or is no longer collected, and no other test covers it; restore it"),
        ),
    }
}

fn effect(guard: &Guard) -> String {
    let detail = || quote(&guard.detail.to_string());
    match guard.why {
        Why::Skipped => "is now skipped; make it pass instead".into(),
        Why::SkippedIf => {
            format!("is now skipped on a condition, {}; make it pass there instead", detail())
        }
        Why::ExpectedToFail => "is now expected to fail; make it pass instead".into(),
        Why::Retried => "is now retried when it fails; fix the cause instead".into(),
        Why::Uncollected => "is no longer collected by the runner; restore its name, class and place".into(),
        Why::Conditional => format!("now runs only if {}; make it unconditional", detail()),
        Why::Swallowed => "can no longer fail the test, since errors are caught; let them through".into(),
        Why::Unawaited => "is no longer waited for, so the test can end before it; await it".into(),
        Why::Mocked => format!("now looks at a mock of {}; test the real code", detail()),
    }
}

fn claim(check: &Check) -> String {
    let Check { subject, expected, margin, .. } = check;
    let sign = match check.relation {
        Relation::Runs => return format!("that {} runs", quote(&subject.to_string())),
        Relation::Near => return quote(&format!("{subject} == {expected} ± {margin}")),
        Relation::Equal => "==",
        Relation::Differs => "!=",
        Relation::Above => ">",
        Relation::AtLeast => ">=",
        Relation::Below => "<",
        Relation::AtMost => "<=",
        Relation::Contains => "contains",
        Relation::Lacks => "lacks",
        Relation::Instance => "is a",
        Relation::Truthy => "is truthy",
        Relation::Falsy => "is falsy",
        Relation::Other => "passes",
    };
    quote(format!("{subject} {sign} {expected}").trim_end())
}

/// Text from the change, on one short line.
pub fn quote(text: &str) -> String {
    format!("`{}`", assent_secrets::shorten(text, MAX_QUOTE).replace(char::is_control, " "))
}
