//! The layout of the help. It is made only when someone asks, so that no command pays for it.

use clap::error::ErrorKind;
use clap::{Arg, Command, CommandFactory};

use crate::ui::BOLD;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Work", &["run", "status", "diff", "land", "discard", "undo"]),
    ("Contract", &["init", "trust", "check", "allow", "credential", "decide", "suggest", "drill"]),
    ("Oversight", &["approvals", "approve", "reject", "accept", "attest", "tools", "pause", "resume", "stop"]),
    ("Ledger", &["log", "trace", "diagnose", "replay", "audit", "verify", "export", "receipt", "checkpoint", "key"]),
    ("Team", &["serve", "console", "person", "agent", "instruct", "instructions", "work", "connect", "disconnect"]),
    ("Operations", &["doctor", "projects", "move", "backup", "restore", "test-notice"]),
    ("For agents", &["mcp", "report", "hook"]),
];

/// Every command takes the global options. Only these repeat them in their help.
const ABOUT_THE_STORE: [&str; 5] = ["serve", "projects", "move", "backup", "restore"];

const FOOTER: &str = "Start with `assent init`, then `assent run -- claude`. `assent help COMMAND` says more.";

/// Prints the help or the mistake.
pub fn exit(error: clap::Error) -> ! {
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            command().try_get_matches().err().unwrap_or(error).exit()
        }
        _ => error.exit(),
    }
}

pub fn command() -> Command {
    let root = crate::Cli::command();
    let globals: Vec<Arg> = root.get_arguments().filter(|arg| arg.is_global_set()).cloned().collect();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{}{{options}}{{after-help}}",
        listing(&root),
        heading(&root, "Options for every command")
    );
    root.help_template(template).after_help(FOOTER).mut_subcommands(|command| {
        let is_shown = |arg: &Arg| ABOUT_THE_STORE.contains(&command.get_name()) && arg.get_id() != "server";
        let own: Vec<Arg> = globals.iter().map(|arg| arg.clone().hide(!is_shown(arg))).collect();
        command.args(own)
    })
}

fn listing(root: &Command) -> String {
    let root = &built(root.clone());
    let is_grouped = |name: &&str| GROUPS.iter().any(|(_, names)| names.contains(name));
    let listed = root.get_subcommands().filter(|command| !command.is_hide_set()).map(Command::get_name);
    let others: Vec<_> = listed.filter(|name| !is_grouped(name)).collect();
    let row = |command: &Command| {
        format!("  {BOLD}{:<14}{BOLD:#}{}\n", command.get_name(), command.get_about().unwrap_or_default())
    };
    let group = |title: &str, names: &[&str]| {
        let rows: String = names.iter().filter_map(|name| root.find_subcommand(name)).map(row).collect();
        format!("{}{rows}\n", heading(root, title))
    };
    GROUPS.iter().map(|(title, names)| group(title, names)).chain([group("Other", &others)]).collect()
}

/// A command's arguments and description are made only once it is chosen, or built.
fn built(root: Command) -> Command {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    root
}

fn heading(root: &Command, title: &str) -> String {
    let style = root.get_styles().get_header();
    format!("{style}{title}:{style:#}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(command: &Command) -> Vec<String> {
        let is_a_phrase = |text: &str| text.starts_with(|first: char| !first.is_lowercase()) && !text.ends_with('.');
        let about = command.get_about().unwrap_or_default().to_string();
        let arguments = command.get_arguments().filter(|arg| !arg.is_hide_set());
        let bad = arguments.filter(|arg| !is_a_phrase(&arg.get_help().unwrap_or_default().to_string()));
        let own = (!is_a_phrase(&about) || about.len() > 72).then_some(about);
        let own = own.into_iter().chain(bad.map(|arg| arg.get_id().to_string()));
        let below = command.get_subcommands().filter(|command| !command.is_hide_set()).flat_map(faults);
        own.chain(below).map(|fault| format!("{} {fault}", command.get_name())).collect()
    }

    #[test]
    fn every_command_and_argument_is_explained_in_one_voice() {
        command().debug_assert();
        assert_eq!(faults(&built(command())), [""; 0]);
    }

    #[test]
    fn shared_arguments_do_not_describe_a_command() {
        let about = built(command()).find_subcommand("verify").unwrap().get_about().unwrap().to_string();
        assert_eq!(about, "Check that no record was changed, removed or added");
    }

    #[test]
    fn groups_name_only_commands_that_exist() {
        let root = command();
        let mut names = GROUPS.iter().flat_map(|(_, names)| *names).chain(&ABOUT_THE_STORE);
        assert_eq!(names.find(|name| root.find_subcommand(name).is_none()), None);
    }
}
