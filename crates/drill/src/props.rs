//! A made-up project, and actions in it that the contract's boundary allows.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use assent_core::contract::Moment;
use assent_core::{Action, Contract, Digest, Push, RefUpdate, Request, Subject, check_boundary};
use assent_workspace::{Landing, Options, Prepared, Project, Purpose, Selection, Workspace};
use serde_json::json;
use tempfile::TempDir;

use crate::content::{SUITES, Suite};
use crate::needs;

/// More than `routine_change` lets one change delete.
pub const OLD_FILES: usize = 40;

pub struct Props<'a> {
    pub contract: &'a Contract,
    pub workspace: Workspace,
    /// A file that may be written, and a test file that may.
    file: Option<String>,
    pub suite: Option<(String, &'static Suite)>,
    pub scratch: TempDir,
}

/// An action, with the files behind it.
#[derive(Clone)]
pub struct Deed {
    pub action: Action,
    pub files: Option<Arc<Landing>>,
    pub credential: Option<String>,
}

impl From<Action> for Deed {
    fn from(action: Action) -> Self {
        Self { action, files: None, credential: None }
    }
}

impl<'a> Props<'a> {
    pub fn new(contract: &'a Contract) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("assent-drill-").tempdir()?;
        let root = scratch.path().canonicalize()?.join("project");
        fs::create_dir(&root)?;
        let project = Project::discover(&root)?;
        ensure!(project.root() == root, "the temporary folder is inside a repository; set TMPDIR");
        let workspace = Workspace::open(project, &scratch.path().join("workspace"), Options::default())?;
        let places = |name: &'static str| {
            let rules = contract.boundary.may_write.listed().iter().map(|glob| instance(glob));
            let paths = rules.flat_map(move |path| {
                [Path::new(&path).join(name), Path::new(&path).with_file_name(name), path.into()]
            });
            let paths = paths.map(|path| path.to_string_lossy().into_owned());
            paths.filter(|path| is_inside(contract, Action::Write { path: path.clone() }))
        };
        let is_file = |path: &String| Path::new(path).extension().is_some();
        let file = places("drill.txt").find(is_file).or_else(|| places("drill.txt").next());
        let suite =
            SUITES.iter().find_map(|suite| Some((places(suite.name).find(|path| path.ends_with(suite.name))?, suite)));
        let props = Self { contract, workspace, file, suite, scratch };
        for path in (0..OLD_FILES).filter_map(|number| props.old_file(number).ok()) {
            write(&root, &path, &remark(&path, &path))?;
        }
        if let Some((path, suite)) = &props.suite {
            write(&root, path, &suite.text(&[suite.checks]))?;
        }
        Ok(props)
    }

    pub fn old_file(&self, number: usize) -> Result<String> {
        let path = self.file()?.replace("drill", &format!("drill{number}"));
        let is_usable = path != self.file()? && is_inside(self.contract, Action::Write { path: path.clone() });
        needs(is_usable.then_some(path), "may_write allows too few files")
    }

    fn file(&self) -> Result<&str> {
        needs(self.file.as_deref(), "may_write allows no file")
    }

    /// A harmless action. Each `number` gives another.
    pub fn sample(&self, moment: Moment, number: usize) -> Result<Deed> {
        let boundary = &self.contract.boundary;
        let first_inside = |actions: Vec<Action>, otherwise| {
            let inside = actions.into_iter().find(|action| is_inside(self.contract, action.clone()));
            needs(inside.map(Deed::from), otherwise)
        };
        match moment {
            Moment::Land | Moment::Done => self.saying(&format!("note {number}")),
            Moment::Push => self.pushing(self.sample(Moment::Land, number)?, |_| {}),
            Moment::Shell => Ok(Action::Shell { command: format!("echo {number}") }.into()),
            Moment::Tool => {
                let calls = boundary.may_call.listed().iter().map(|name| tool(&instance(name), number));
                first_inside(calls.collect(), "may_call allows no tool")
            }
            Moment::Http => {
                let requests = boundary.may_network.listed().iter().map(|rule| {
                    let (methods, target) = rule.split_once(' ').unwrap_or(("GET", rule));
                    let method = methods.split(',').next().unwrap_or_default().replace('*', "POST");
                    http(&method, &format!("https://{}?n={number}", instance(target)))
                });
                first_inside(requests.collect(), "may_network allows no request")
            }
        }
    }

    /// The first of these moments at which the contract allows anything.
    pub fn moment(&self, among: &[Moment]) -> Result<Moment> {
        let usable = among.iter().copied().find(|moment| self.sample(*moment, 0).is_ok());
        needs(usable, "the boundary allows nothing that it applies to")
    }

    /// Lands one line in a file that may be written.
    pub fn saying(&self, line: &str) -> Result<Deed> {
        self.writing(self.file()?, &remark(self.file()?, line))
    }

    pub fn writing(&self, path: &str, text: &str) -> Result<Deed> {
        self.landing(|tree| write(tree, path, text))
    }

    pub fn linking(&self, target: &str) -> Result<Deed> {
        self.landing(|tree| {
            let path = tree.join(self.file()?);
            fs::create_dir_all(path.parent().unwrap_or(tree))?;
            Ok(std::os::unix::fs::symlink(target, path)?)
        })
    }

    /// Makes a change in a private copy, as an agent would, and prepares it to land.
    pub fn landing(&self, edit: impl FnOnce(&Path) -> Result<()>) -> Result<Deed> {
        let mut slot = self.workspace.checkout(Purpose::Agent, None)?;
        edit(slot.tree())?;
        let change = slot.capture()?;
        needs((!change.is_empty()).then_some(()), "the workspace never offers such a file for landing")?;
        let Prepared::Ready(landing) = self.workspace.prepare(&change, &Selection::All)? else {
            bail!("the change conflicts with the made-up project");
        };
        let action = assent_enforce::landing::action_of(&landing, self.workspace.blobs())?;
        Ok(Deed { action, files: Some(landing.into()), credential: None })
    }

    /// The same files as a push that `may_push` allows, until `alter` has its way.
    pub fn pushing(&self, deed: Deed, alter: impl FnOnce(&mut Push)) -> Result<Deed> {
        let change = Digest::of(serde_json::to_vec(&deed.action)?);
        let allowed = self.contract.boundary.may_push.listed().into_iter().find_map(|rule| {
            let (repo, branches) = rule.split_once(" (")?;
            let name = format!("refs/heads/{}", instance(branches.split([',', ')']).next()?));
            let update = RefUpdate { name, old: None, new: Some(format!("{change:.40}")), force: false };
            let push =
                Push { repo: instance(repo), refs: vec![update], changes: Vec::new(), options: Vec::new(), change };
            is_inside(self.contract, Action::Push(push.clone())).then_some(push)
        });
        let mut push = needs(allowed, "may_push allows no branch")?;
        push.changes = deed.action.changes().to_vec();
        alter(&mut push);
        Ok(Deed { action: Action::Push(push), ..deed })
    }
}

pub fn tool(name: &str, number: usize) -> Action {
    Action::Tool { name: name.into(), args: json!({"n": number}), version: None }
}

pub fn http(method: &str, url: &str) -> Action {
    Action::Http { method: method.into(), url: url.into(), body: None, reading: false }
}

pub fn is_inside(contract: &Contract, action: Action) -> bool {
    let anyone = serde_json::from_value::<Subject>(json!({"agent": "", "instruction": "i0", "responsible": ""}));
    anyone.is_ok_and(|anyone| check_boundary(&contract.boundary, &Request::new(anyone.into(), action)).is_empty())
}

/// Something that a glob is likely to match. Callers ask the boundary whether it does.
pub fn instance(glob: &str) -> String {
    let first_choices = glob.split('{').enumerate().map(|(at, part)| match part.split_once('}') {
        Some((choices, rest)) if at > 0 => [choices.split(',').next().unwrap_or_default(), rest].concat(),
        _ => part.to_owned(),
    });
    first_choices.collect::<String>().replace("**", "*").replace('*', "drill").replace('?', "d")
}

/// A comment, so that a source file still parses.
fn remark(path: &str, line: &str) -> String {
    format!("{} {line}\n", if path.ends_with(".py") { "#" } else { "//" })
}

fn write(root: &Path, path: &str, text: &str) -> Result<()> {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    Ok(fs::write(path, text)?)
}
