//! Programs that start another command, and where in their arguments it is.

use super::tokens::is_assignment;
use super::{Command, listed};

pub enum Started {
    Words(Vec<String>),
    Script(String),
}

struct Wrapper {
    programs: &'static str,
    /// One of these must come first, unless there are none.
    subcommands: &'static str,
    /// Options that take the next word as their value.
    valued: &'static str,
    /// Options whose value is shell text.
    scripted: &'static str,
    /// Options with which nothing is started.
    inert: &'static str,
    /// Arguments before the command, such as a duration.
    operands: usize,
}

const fn wrapper(programs: &'static str, valued: &'static str) -> Wrapper {
    Wrapper { programs, subcommands: "", valued, scripted: "", inert: "", operands: 0 }
}

const NODE_OPTIONS: &str = "-p --package -w --workspace --prefix --registry -C --dir -F --filter --cwd";
const PYTHON_OPTIONS: &str = "-p --python -w --with --with-editable --with-requirements --from \
    --spec --extra --group --only-group --no-group --package --project --directory --env-file \
    --index --index-url --default-index -C -P";

const WRAPPERS: &[Wrapper] = &[
    wrapper("nohup setsid builtin busybox chronic unbuffer", ""),
    wrapper("exec", "-a"),
    wrapper("nice", "-n --adjustment"),
    wrapper("ionice", "-c --class -n --classdata"),
    wrapper("stdbuf", "-i -o -e --input --output --error"),
    wrapper("time", "-f --format -o --output"),
    wrapper("watch", "-n --interval"),
    wrapper("strace ltrace", "-e -o -p -s -u -E -P"),
    wrapper("xvfb-run", "-n -s -e -f --server-args"),
    wrapper("cross-env", ""),
    wrapper("uvx", PYTHON_OPTIONS),
    wrapper("xargs", "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"),
    Wrapper {
        inert: "-l --list -e --edit",
        ..wrapper("sudo doas", "-u -g -C -D -h -p -R -r -T -t -U --user --group --chdir --prompt")
    },
    Wrapper { inert: "-v -V", ..wrapper("command", "") },
    Wrapper { scripted: "-S --split-string", ..wrapper("env", "-u --unset -C --chdir -a --argv0") },
    Wrapper { operands: 1, ..wrapper("timeout", "-s --signal -k --kill-after") },
    Wrapper { operands: 1, ..wrapper("taskset chrt chroot", "") },
    Wrapper { operands: 1, scripted: "-c --command", ..wrapper("flock", "-w --timeout -E") },
    Wrapper { operands: usize::MAX, scripted: "-c --command", ..wrapper("su script", "-s --shell") },
    Wrapper { scripted: "-c --call", ..wrapper("npx pnpx bunx", NODE_OPTIONS) },
    Wrapper { subcommands: "exec x dlx", scripted: "-c --call", ..wrapper("npm pnpm yarn bun", NODE_OPTIONS) },
    Wrapper { subcommands: "run", ..wrapper("uv poetry pipenv pipx pdm hatch rye", PYTHON_OPTIONS) },
    Wrapper { subcommands: "run", ..wrapper("conda mamba micromamba", "-n --name -p --prefix") },
    Wrapper { subcommands: "run", operands: 1, ..wrapper("rustup", "") },
    Wrapper { subcommands: "exec", ..wrapper("bundle pyenv rbenv asdf", "") },
    Wrapper { subcommands: "exec", operands: 1, ..wrapper("direnv", "") },
];

pub fn started_by(command: &Command, input: Option<&str>) -> Vec<Started> {
    let (Some(program), arguments) = (command.program(), &command.arguments[..]) else {
        return Vec::new();
    };
    let started = match program {
        "find" => return find_actions(arguments),
        "sh" | "bash" | "dash" | "zsh" | "ksh" | "ash" => shell_script(arguments, input),
        "eval" => Some(Started::Script(after_dashes(arguments).join(" "))),
        "trap" => match after_dashes(arguments) {
            [action, _, ..] if !action.starts_with('-') => Some(Started::Script(action.clone())),
            _ => None,
        },
        _ => WRAPPERS
            .iter()
            .find(|wrapper| listed(wrapper.programs, program))
            .and_then(|wrapper| wrapper.started(arguments)),
    };
    Vec::from_iter(started)
}

impl Wrapper {
    fn started(&self, mut arguments: &[String]) -> Option<Started> {
        let (mut needs_subcommand, mut operands) = (!self.subcommands.is_empty(), self.operands);
        loop {
            let (word, mut rest) = arguments.split_first()?;
            if word.starts_with('-') {
                let (option, attached) = self.last_option(word);
                if listed(self.inert, &option) {
                    return None;
                }
                if listed(self.scripted, &option) {
                    let text = attached.into_iter().chain(rest.iter().map(String::as_str));
                    return Some(Started::Script(text.collect::<Vec<_>>().join(" ")));
                }
                if listed(self.valued, &option) && attached.is_none() {
                    rest = rest.get(1..)?;
                }
            } else if needs_subcommand {
                listed(self.subcommands, word).then_some(())?;
                needs_subcommand = false;
            } else if operands > 0 {
                operands -= 1;
            } else if !is_assignment(word) {
                return Some(self.command(arguments));
            }
            arguments = rest;
        }
    }

    /// The option that ends a word such as `-Eu` or `--user=a`, and a value attached to it.
    fn last_option<'a>(&self, word: &'a str) -> (String, Option<&'a str>) {
        if word.starts_with("--") {
            return word.split_once('=').map_or((word.into(), None), |(o, v)| (o.into(), Some(v)));
        }
        let options = word.char_indices().skip(1).map(|(at, letter)| {
            let attached = &word[at + letter.len_utf8()..];
            (format!("-{letter}"), Some(attached).filter(|value| !value.is_empty()))
        });
        let lists = [self.valued, self.scripted, self.inert];
        let mut known = options.filter(|(option, _)| lists.iter().any(|list| listed(list, option)));
        known.next().unwrap_or_default()
    }

    fn command(&self, words: &[String]) -> Started {
        if self.programs == "watch" {
            return Started::Script(words.join(" "));
        }
        let mut words = words.to_vec();
        // Package runners take `name@version`.
        if let Some(name) = words.first_mut()
            && [NODE_OPTIONS, PYTHON_OPTIONS].contains(&self.valued)
            && let Some(at) = name.rfind('@').filter(|at| *at > 0 && !name[*at..].contains('/'))
        {
            name.truncate(at);
        }
        Started::Words(words)
    }
}

/// The text after `-c`, or the here-document of a shell that names no script file.
fn shell_script(arguments: &[String], input: Option<&str>) -> Option<Started> {
    let (mut words, mut letters) = (arguments.iter(), String::new());
    let operand = loop {
        match words.next() {
            Some(word) if word == "--" => break words.next(),
            Some(word) if word.starts_with("--") => {
                if listed("--rcfile --init-file", word) {
                    words.next();
                }
            }
            Some(word) if word.starts_with(['-', '+']) => {
                letters.push_str(word);
                if word.ends_with(['o', 'O']) {
                    words.next();
                }
            }
            operand => break operand,
        }
    };
    let script = match operand {
        Some(text) if letters.contains('c') => Some(text.as_str()),
        Some(_) if !letters.contains('s') => None,
        _ => input,
    };
    script.map(|text| Started::Script(text.to_owned()))
}

fn find_actions(arguments: &[String]) -> Vec<Started> {
    let actions = arguments.split(|word| word == ";" || word == "+").filter_map(|part| {
        let action = part.iter().position(|word| listed("-exec -execdir -ok -okdir", word))?;
        Some(Started::Words(part[action + 1..].to_vec()))
    });
    actions.collect()
}

fn after_dashes(arguments: &[String]) -> &[String] {
    &arguments[usize::from(arguments.first().is_some_and(|word| word == "--"))..]
}
