//! A command found in a condition, and whether it can be, or has been, run.

use std::{mem, path::Path};

use crate::{
    exec::locate,
    shell::{Script, SimpleCommand},
    workspace,
};

/// A command that the condition says must succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub command: String,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// In backticks.
    Quoted,
    /// It may be prose, and counts only once the worker has run it.
    Bare,
}

impl Candidate {
    /// Whether its first word is a program that exists.
    pub fn is_runnable(&self, folder: &Path) -> bool {
        Script::parse(&self.command).first_word().is_some_and(|word| word == "cd" || locate(word, folder).is_some())
            || self.command.starts_with("[ ")
    }

    /// Whether `line` runs this command in `folder`: alone, with extra flags, or among others.
    pub fn is_run_by(&self, line: &str, folder: &Path) -> bool {
        let wanted = Script::parse(&self.command);
        let ran = Script::parse(line);
        // The command may itself start by changing folder, as `cd web && npm test` does.
        let moves_too = wanted.commands.first().is_some_and(|command| command.program() == "cd");
        let mut current = folder.to_owned();
        let mut previous = folder.to_owned();
        let mut here = Vec::new();
        for command in &ran.commands {
            if moves_too || current == folder {
                here.push(command);
            }
            let next = match (command.program(), command.arguments().next().unwrap_or("~")) {
                ("cd" | "pushd", "$PWD" | "${PWD}" | "$(pwd)") => current.clone(),
                ("cd", "-") | ("popd", _) => previous.clone(),
                ("cd" | "pushd", to) => workspace::resolve(&current, Path::new(to)).unwrap_or_default(),
                _ => continue,
            };
            previous = mem::replace(&mut current, next);
        }
        let mut parts = wanted.commands.iter().filter(|command| !command.wrapped).peekable();
        parts.peek().is_some() && parts.all(|part| here.iter().any(|command| adds_only_flags(part, command)))
    }
}

fn adds_only_flags(wanted: &SimpleCommand, ran: &SimpleCommand) -> bool {
    let mut wanted_arguments = wanted.arguments().peekable();
    let mut after_flag = false;
    let extras_are_flags = ran.arguments().all(|argument| {
        let is_wanted = wanted_arguments.next_if_eq(&argument).is_some();
        let is_flag = !is_wanted && argument.starts_with('-');
        let is_flags_value = mem::replace(&mut after_flag, is_flag);
        is_wanted || is_flag || is_flags_value
    });
    wanted.words.first() == ran.words.first() && extras_are_flags && wanted_arguments.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_command_counts_once_it_has_run_here() {
        let candidate = Candidate { command: "npm test".into(), form: Form::Bare };
        for (line, expected) in [
            ("npm test", true),
            ("cd /w && CI=1 timeout 60 npm --silent test 2>&1 | tail", true),
            ("npm test -- --reporter dot", true),
            ("cd web && npm test", false),
            ("cd web; make; cd ..; npm test", true),
            ("cd /tmp; cd -; npm test", true),
            ("echo npm test", false),
            ("npm test other", false),
            ("npm", false),
        ] {
            assert_eq!(candidate.is_run_by(line, Path::new("/w")), expected, "{line}");
        }
    }
}
