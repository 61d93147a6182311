//! Parses tokens with brush-parser and walks the tree for simple commands.

use brush_parser::ast::{
    Command, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound, CompoundList, IoRedirect, SimpleCommand,
    Word,
};
use brush_parser::{ParserOptions, Token, parse_tokens};

use super::{Found, ShellError};

/// The token that stands for the word at `index`.
pub fn stand_in(index: usize) -> String {
    format!("w{index}")
}

pub fn add_commands(tokens: &[Token], words: &[String], depth: usize, found: &mut Found) -> Result<(), ShellError> {
    let program = parse_tokens(tokens, &ParserOptions::default())
        .map_err(|_| ShellError::Syntax("an operator or keyword is misplaced, or a block is not closed".into()))?;
    Walk { words, depth, found }.lists(&program.complete_commands)
}

struct Walk<'a> {
    words: &'a [String],
    depth: usize,
    found: &'a mut Found,
}

impl<'a> Walk<'a> {
    fn lists<'t>(&mut self, lists: impl IntoIterator<Item = &'t CompoundList>) -> Result<(), ShellError> {
        let pipelines = lists.into_iter().flat_map(|list| &list.0).flat_map(|item| item.0.iter());
        pipelines.flat_map(|(_, pipeline)| &pipeline.seq).try_for_each(|command| match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Compound(compound, _) => self.compound(compound),
            Command::Function(function) => {
                self.found.functions.extend(self.value(&function.fname).cloned());
                self.compound(&function.body.0)
            }
        })
    }

    fn compound(&mut self, compound: &Compound) -> Result<(), ShellError> {
        match compound {
            Compound::BraceGroup(group) => self.lists([&group.list]),
            Compound::Subshell(subshell) => self.lists([&subshell.list]),
            Compound::ForClause(clause) => self.lists([&clause.body.list]),
            Compound::ArithmeticForClause(clause) => self.lists([&clause.body.list]),
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => self.lists([&clause.0, &clause.1.list]),
            Compound::CaseClause(clause) => self.lists(clause.cases.iter().flat_map(|c| &c.cmd)),
            Compound::IfClause(clause) => {
                self.lists([&clause.condition, &clause.then])?;
                let others = clause.elses.iter().flatten();
                self.lists(others.flat_map(|other| other.condition.iter().chain([&other.body])))
            }
            Compound::Arithmetic(_) | Compound::ExtendedTest(_) => Ok(()),
            // The lexer drops the `coproc` keyword.
            Compound::Coprocess(_) => Ok(()),
        }
    }

    fn simple(&mut self, simple: &SimpleCommand) -> Result<(), ShellError> {
        let before = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        let after = simple.suffix.iter().flat_map(|suffix| &suffix.0);
        let input = before.chain(after.clone()).rev().find_map(|item| match item {
            Item::IoRedirect(IoRedirect::HereString(_, word)) => self.value(word),
            _ => None,
        });
        let arguments = after.filter_map(|item| match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => Some(word),
            _ => None,
        });
        let words = simple.word_or_name.iter().chain(arguments);
        let words: Vec<String> = words.filter_map(|word| self.value(word).cloned()).collect();
        self.found.add(&words, input.map(String::as_str), true, self.depth)
    }

    fn value(&self, stand_in: &Word) -> Option<&'a String> {
        self.words.get(stand_in.value.trim_matches(['w', '=']).parse::<usize>().ok()?)
    }
}
