//! Commands that a condition names, which become checks once they can be, or have been, run.

use std::{collections::HashSet, mem, path::Path};

use crate::{
    goal::{
        Terms,
        condition::{self, Candidate, Form},
    },
    shell::{Script, SimpleCommand},
    workspace,
};

/// Those that aren't checks yet.
#[derive(Default)]
pub struct CandidateChecks {
    candidates: Vec<Candidate>,
    /// Bare ones that the worker has run.
    ran: HashSet<String>,
}

impl CandidateChecks {
    pub fn new(condition: &str, terms: &Terms) -> Self {
        let mut candidates = condition::candidates(condition);
        candidates.retain(|candidate| !terms.checks.contains(&candidate.command));
        Self { candidates, ran: HashSet::new() }
    }

    pub fn note_run(&mut self, line: &str, folder: &Path) {
        for candidate in self.candidates.iter().filter(|candidate| candidate.form == Form::Bare) {
            if runs(line, &candidate.command, folder) && candidate.is_runnable(folder) {
                self.ran.insert(candidate.command.clone());
            }
        }
    }

    /// Those that qualify now. Each stays a candidate until it is settled.
    pub fn ready(&self, folder: &Path) -> Vec<String> {
        let qualifies = |candidate: &&Candidate| match candidate.form {
            Form::Quoted => candidate.is_runnable(folder),
            Form::Bare => self.ran.contains(&candidate.command),
        };
        self.candidates.iter().filter(qualifies).map(|candidate| candidate.command.clone()).collect()
    }

    /// It has become a check, or been turned down.
    pub fn settle(&mut self, command: &str) {
        self.candidates.retain(|candidate| candidate.command != command);
    }

    pub fn never_run(&self, folder: &Path) -> Vec<String> {
        let runnable = self.candidates.iter().filter(|candidate| candidate.is_runnable(folder));
        runnable.map(|candidate| candidate.command.clone()).collect()
    }
}

/// Whether `line` runs `command` in `folder`: alone, with extra flags, or among others.
pub fn runs(line: &str, command: &str, folder: &Path) -> bool {
    let wanted = Script::parse(command);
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
            assert_eq!(runs(line, "npm test", Path::new("/w")), expected, "{line}");
        }
    }
}
