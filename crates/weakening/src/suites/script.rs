//! Jest, Vitest, Mocha, node:test, Playwright and AVA, whose tests are declared by running the file.

use super::{Row, items, pair};
use crate::model::{Guard, Why};
use crate::run::{Machine, operate};
use crate::term::{Kind, Term, among};

const TESTS: &str = "it test specify xit xtest xspecify fit";
const GROUPS: &str = "describe context suite xdescribe xcontext fdescribe";

impl Machine<'_> {
    pub(super) fn script(&mut self, file: &Term) {
        // `jest.mock` is hoisted above everything else.
        file.kids.iter().filter(|step| step.kind == Kind::Call).for_each(|step| self.note_mock(step));
        self.hoist(&file.kids);
        self.hooks(&file.kids);
        self.eval(file);
        self.resume();
        let is_builtin = |target: &Term| {
            target.kind == Kind::Field
                && among(target.root().head(), "global globalThis")
                && among(target.head(), "expect it test describe")
        };
        for part in file.find_all(|part| matches!(part.kind, Kind::Call | Kind::Let)) {
            let overrides = part.head() == "extend"
                && part.root().head() == "expect"
                && part.kid(1).kids.iter().any(|own| among(&own.text, "toBe toEqual toStrictEqual toThrow"));
            if overrides || (part.kind == Kind::Let && is_builtin(&part.kid(0)) && !part.kid(1).mentions("expect")) {
                self.hazard(part, part.line, "this replaces a part of the test framework");
            } else if part.kind == Kind::Call && among(part.head(), "retryTimes retries") {
                self.hazard(&part.kid(1), part.line, "failing tests are now retried, which hides failures");
            }
        }
    }

    fn hooks(&mut self, statements: &[Term]) {
        for call in statements.iter().filter(|step| step.kind == Kind::Call) {
            let hooks = match call.head() {
                "beforeEach" | "beforeAll" | "before" => &mut self.before_each,
                "afterEach" => &mut self.after_each,
                _ => continue,
            };
            hooks.extend(call.arguments().iter().find(|hook| hook.kind == Kind::Function).cloned());
        }
    }

    /// Handles `call` if it declares a test, a group or a hook.
    pub(crate) fn declare(&mut self, callee: &Term, call: &Term) -> bool {
        let root = callee.root().head();
        if among(callee.head(), "beforeEach beforeAll before afterEach afterAll after") && self.running.is_none() {
            return true;
        }
        if callee.is_op("either") && callee.mentions("skip xit xdescribe") {
            let running = if callee.kid(1).mentions("skip xit xdescribe") { callee.kid(2) } else { callee.kid(1) };
            return self.guarded(Guard::skipped_if(&callee.kid(0)), |machine| machine.declare(&running, call));
        }
        let is_modifier =
            callee.kind != Kind::Call && among(callee.head(), "each for skipIf runIf extend use configure");
        if !(among(root, TESTS) || among(root, GROUPS)) || is_modifier || self.running.is_some() {
            return false;
        }
        let arguments: Vec<_> = call.arguments().iter().map(|argument| self.eval(argument)).collect();
        let Some(function) = arguments.iter().find_map(|argument| self.body_of(argument, call)) else {
            if among(callee.head(), "skip fixme") && call.kid(1).kind != Kind::Text {
                self.skip(&arguments.first().cloned().unwrap_or_else(|| Term::boolean(true)));
            }
            return true;
        };
        let title = call.kid(1);
        let title = if title.kind == Kind::Text {
            title.text.to_string()
        } else {
            assent_secrets::shorten(&title.to_string(), 80).into_owned()
        };
        let links = callee.chain();
        let options = arguments.iter().filter(|options| options.kind == Kind::Record).flat_map(|options| &options.kids);
        let switches = options
            .filter(|option| option.kid(0).truth() != Some(false))
            .map(|option| Term::name(&option.text).call(&option.kids));
        let modifiers: Vec<_> = links.iter().copied().cloned().chain(switches).collect();
        if modifiers.iter().any(|modifier| among(modifier.head(), "only fit fdescribe")) {
            self.hazard(
                &Term::string(&title),
                call.line,
                &format!("`{title}` is focused, so the other tests do not run"),
            );
        }
        let table = links.iter().find(|link| among(link.head(), "each for"));
        let rows = table.map_or_else(|| vec![Row::default()], |table| table_rows(table));
        let is_group = links.iter().any(|link| among(link.head(), GROUPS));
        self.scoped(|machine| {
            machine.guards.extend(modifiers.iter().filter_map(guard));
            if !is_group {
                return machine.script_test(&Term::at(call.line, Kind::Function, &title, function.kids.clone()), rows);
            }
            machine.group.push(title.clone());
            machine.hooks(function.members());
            for row in rows {
                machine.scoped(|machine| drop(machine.enter(&function, &row.arguments)));
            }
        });
        true
    }

    /// A wrapper such as `fakeAsync(() => ..)` is seen through.
    fn body_of(&self, argument: &Term, call: &Term) -> Option<Term> {
        let wrapped =
            || call.arguments().last()?.arguments().iter().find(|inner| inner.kind == Kind::Function).cloned();
        if argument.kind == Kind::Function {
            Some(argument.clone())
        } else {
            wrapped().filter(|_| argument.kind == Kind::Call)
        }
    }

    fn script_test(&mut self, function: &Term, rows: Vec<Row>) {
        let parameters = function.kid(0);
        self.run_rows(function, rows, |machine, arguments| {
            let mut arguments = arguments.to_vec();
            match parameters.kids.get(arguments.len()) {
                Some(done) if among(&done.text, "done cb callback") => {
                    machine.running.iter_mut().for_each(|running| running.waits = true);
                    arguments.push(Term::name("done"));
                }
                Some(handle) if handle.kind == Kind::Name => arguments.push(Term::name("t")),
                Some(fixtures) => arguments.push(fixtures.clone()),
                None => {}
            }
            machine
                .running
                .iter_mut()
                .for_each(|running| running.waits |= function.mentions("Promise") && function.mentions("resolve"));
            machine.enter(function, &arguments);
        });
    }
}

fn guard(modifier: &Term) -> Option<Guard> {
    match modifier.head() {
        "skip" | "todo" | "fixme" if modifier.kind == Kind::Call => Guard::skipped_if(&modifier.kid(1)),
        "skip" | "todo" | "fixme" | "xit" | "xtest" | "xspecify" | "xdescribe" | "xcontext" => {
            Some(Guard::new(Why::Skipped))
        }
        "skipIf" => Guard::skipped_if(&modifier.kid(1)),
        "runIf" => Guard::skipped_if(&operate(&modifier.kid(1).not())),
        "failing" | "fails" | "fail" | "expectFailure" => Some(Guard::new(Why::ExpectedToFail)),
        "retry" => Some(Guard::new(Why::Retried)),
        _ => None,
    }
}

/// The rows of `each([..])`, or of a template whose first line names the columns.
fn table_rows(each: &Term) -> Vec<Row> {
    let table = each.kid(1);
    if !table.is_op("template") {
        let row = |row: &Term| match row.kind {
            Kind::Op if row.is_op("each") => {
                Row::of(&(0..8).map(|index| row.field(&index.to_string())).collect::<Vec<_>>())
            }
            _ if each.head() == "for" => Row::of(std::slice::from_ref(row)),
            _ => Row::spread(row),
        };
        return items(&table).iter().map(row).collect();
    }
    let heading = table.kid(0);
    let columns: Vec<_> = heading.text.split('|').map(str::trim).collect();
    let cells: Vec<_> = table.kids.iter().skip(1).step_by(2).collect();
    let record = |row: &[&Term]| {
        Term::new(Kind::Record, "", columns.iter().zip(row).map(|(name, cell)| pair(name, (*cell).clone())).collect())
    };
    cells.chunks(columns.len()).map(|row| Row::of(&[record(row)])).collect()
}
