//! Bounded evaluation. The interpreter counts iterations but not sizes, so every operand that
//! is copied or scanned is first passed through a function that charges its weight to a budget.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr as Node, LiteralValue, operators};
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt, DYN_TYPE,
};
use cel::common::value::{CowVal, Val};
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, RuntimeOptions, Value};
use serde_json::Value as Json;

use super::check::is_accumulator;

const MAX_ITERATIONS: u64 = 2_000_000;
/// The budget, roughly in bytes, is this plus some passes over the facts.
const BASE_BUDGET: usize = 128 << 20;
const PASSES_OVER_FACTS: usize = 16;
const VALUE_WEIGHT: usize = 16;
const MAX_MESSAGE_CHARS: usize = 200;

// `@` cannot start a name in CEL source, so an expression cannot call these.
const CHARGE: &str = "@charge";
const CHARGE_PER_CHARACTER: &str = "@charge_per_character";

thread_local! {
    /// `None` once spent. The interpreter's functions take no state of their own.
    static BUDGET: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn environment() -> Result<&'static Arc<Env>, String> {
    static ENVIRONMENT: LazyLock<Result<Arc<Env>, DeclarationError>> = LazyLock::new(|| {
        let mut env = Env::stdlib();
        env.add_extension(cel::extensions::strings)?;
        env.add_overload(CHARGE, CHARGE, vec![DYN_TYPE], charge::<1>)?;
        let name = CHARGE_PER_CHARACTER;
        env.add_overload(name, name, vec![DYN_TYPE], charge::<VALUE_WEIGHT>)?;
        env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
        Ok(Arc::new(env))
    });
    ENVIRONMENT.as_ref().map_err(ToString::to_string)
}

pub fn condition<'a>(tree: &IdedExpr, facts: impl Iterator<Item = (&'a String, &'a Json)>) -> Result<bool, String> {
    let spent = || BUDGET.get().is_none();
    let mut context = Context::with_env(environment()?.clone());
    context.set_interrupt(&spent);
    let mut budget = BASE_BUDGET;
    for (name, fact) in facts {
        let value = from_json(fact);
        budget += PASSES_OVER_FACTS * weight(value.as_ref());
        context.add_variable_as_val(name, value);
    }
    BUDGET.set(Some(budget));
    match context.resolve(tree) {
        _ if spent() => Err("the expression handles too much data; simplify it".into()),
        Ok(Value::Bool(answer)) => Ok(answer),
        Ok(other) => Err(format!("the result is of type {}, not true or false", other.type_of())),
        Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name)) => {
            Err(format!("the fact `{}` is missing; test for it with `has(...)`", brief(&name)))
        }
        Err(error) => Err(brief(&error.to_string())),
    }
}

/// Compiles a regular expression in the way that `matches` will.
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    let text = |text: &str| node(Node::Literal(LiteralValue::String(text.to_owned().into())));
    let context = Context::with_env(environment()?.clone());
    match context.resolve(&call("matches", vec![text(""), text(pattern)])) {
        Err(ExecutionError::FunctionError { message, .. }) => Err(message),
        _ => Ok(()),
    }
}

/// Rewrites a checked tree so that evaluating it draws on the budget.
pub fn meter(tree: &mut IdedExpr) {
    let (operands, charge): (Vec<&mut IdedExpr>, _) = match &mut tree.expr {
        Node::Select(select) => (vec![&mut select.operand], None),
        Node::List(list) => (list.elements.iter_mut().collect(), Some(CHARGE)),
        Node::Map(map) => {
            let entries = map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(_) => Vec::new(),
            });
            (entries.collect(), Some(CHARGE))
        }
        Node::Comprehension(fold) => {
            meter(&mut fold.loop_step);
            (vec![&mut fold.iter_range], Some(CHARGE))
        }
        Node::Call(call) => {
            let charge = match call.func_name.as_str() {
                // The interpreter appends in place only if it finds a macro's step unchanged.
                operators::ADD if is_accumulator(call.args.first()) => None,
                operators::CONDITIONAL | operators::INDEX | "size" => None,
                operators::LOGICAL_AND | operators::LOGICAL_OR | operators::LOGICAL_NOT => None,
                "split" => Some(CHARGE_PER_CHARACTER),
                _ => Some(CHARGE),
            };
            (call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(), charge)
        }
        _ => return,
    };
    for operand in operands {
        meter(operand);
        if let Some(charge) = charge {
            *operand = call(charge, vec![std::mem::take(operand)]);
        }
    }
}

fn charge<'b, 'v, const FACTOR: usize>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    BUDGET.set(BUDGET.get().and_then(|left| left.checked_sub(FACTOR * weight(value.as_ref()))));
    BUDGET.get().map(|_| value).ok_or(ExecutionError::Interrupted)
}

fn weight(value: &dyn Val) -> usize {
    let content = if let Some(text) = value.downcast_ref::<CelString>() {
        text.len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.iter().map(|(key, item)| weight(key.inner()) + weight(item.as_ref())).sum()
    } else {
        value.downcast_ref::<CelBytes>().map_or(0, |bytes| bytes.len())
    };
    VALUE_WEIGHT + content
}

fn from_json<'a>(json: &'a Json) -> Box<dyn Val + 'a> {
    match json {
        Json::Null => Box::new(CelNull),
        Json::Bool(flag) => Box::new(CelBool::from(*flag)),
        Json::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(int), _) => Box::new(CelInt::from(int)),
            (_, Some(uint)) => Box::new(CelUInt::from(uint)),
            _ => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Json::String(text) => Box::new(CelString::from(text.as_str())),
        Json::Array(items) => Box::new(CelList::from(items.iter().map(from_json).collect::<Vec<_>>())),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(k, v)| (CelMapKey::from(k.as_str()), from_json(v)));
            Box::new(CelMap::from(fields.collect::<HashMap<_, _>>()))
        }
    }
}

fn call(name: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Node::Call(CallExpr { func_name: name.to_owned(), target: None, args }))
}

fn node(expr: Node) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

/// The interpreter's errors can quote whole values.
fn brief(message: &str) -> String {
    crate::text::shorten(message, MAX_MESSAGE_CHARS).into()
}
