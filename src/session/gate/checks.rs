//! Which checks are in force, and running them.

use std::{collections::HashSet, path::Path};

use super::Gate;
use crate::{
    agent::Agent,
    exec::{Confinement, Exit},
    goal::{
        CheckResult, Terms,
        condition::{self, Candidate, Form},
    },
    permission::{Approver, Ruling},
    protocol::{Event, Question},
    shell::Script,
    text,
};

const OUTPUT_TAIL: usize = 3000;
/// What a shell exits with for a command that it can't run.
const CANT_RUN: i32 = 126;

/// BashTool in the condition that aren't checks yet.
#[derive(Default)]
pub struct CandidateChecks {
    candidates: Vec<Candidate>,
    /// Bare ones that the worker has run.
    ran: HashSet<String>,
    /// Checks that have timed out once.
    timed_out: HashSet<String>,
}

impl CandidateChecks {
    pub fn new(condition: &str, terms: &Terms) -> Self {
        let mut candidates = condition::candidates(condition);
        candidates.retain(|candidate| !terms.checks.contains(&candidate.command));
        Self { candidates, ..Self::default() }
    }

    pub fn note_run(&mut self, line: &str, folder: &Path) {
        for candidate in &self.candidates {
            if candidate.form == Form::Bare && candidate.is_run_by(line, folder) && candidate.is_runnable(folder) {
                self.ran.insert(candidate.command.clone());
            }
        }
    }

    /// Removes and returns those that qualify now and are `wanted`.
    pub fn take_ready(&mut self, folder: &Path, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let qualifies = |candidate: &Candidate| match candidate.form {
            Form::Quoted => candidate.is_runnable(folder),
            Form::Bare => self.ran.contains(&candidate.command),
        };
        let ready = self.candidates.extract_if(.., |candidate| qualifies(candidate) && wanted(&candidate.command));
        ready.map(|candidate| candidate.command).collect()
    }

    pub fn never_run(&self, folder: &Path) -> Vec<String> {
        let runnable = self.candidates.iter().filter(|candidate| candidate.is_runnable(folder));
        runnable.map(|candidate| candidate.command.clone()).collect()
    }
}

impl Gate {
    /// A check that could never be run would make the goal unwinnable, so it is refused at once.
    pub fn refuse_denied(&self, checks: &[String]) -> Result<(), String> {
        checks.iter().try_for_each(|check| match self.permissions.rule_on_command(check) {
            Ruling::Deny(why) => Err(format!("the check `{check}` can't be run. {why}")),
            _ => Ok(()),
        })
    }

    /// Puts in force the condition's commands that now qualify, asking once about any that would be asked about.
    pub(super) async fn adopt_checks(&self, agent: &mut Agent) {
        let ready = self.pending.lock().take_ready(&self.folder, |_| true);
        for command in ready {
            if let Err(why) = self.approve_check(&command, agent).await {
                let text = format!("`{command}` is not a check; the evaluator alone judges it. {why}");
                self.events.emit(Event::notice(text)).await;
                continue;
            }
            self.controller.amend(Terms { checks: vec![command.clone()], ..Terms::default() });
            self.publish().await;
            agent.note(format!("[Goal] When you stop, the harness will run this, and it must exit 0: {command}")).await;
        }
    }

    async fn approve_check(&self, command: &str, agent: &Agent) -> Result<(), String> {
        let why = match self.permissions.rule_on_command(command) {
            Ruling::Allow => return Ok(()),
            Ruling::Deny(why) => return Err(why),
            Ruling::Ask(why, _) | Ruling::MustAsk(why) => why,
        };
        let question = Question::new(command, format!("it would be run as a check at every round, and {why}"));
        self.permissions.asker.ask_for(&agent.context, question, Approver::PersonOrFlag).await?;
        Ok(())
    }

    /// Runs every check afresh. The error is a reason to pause.
    pub(super) async fn run_checks(&self, terms: &Terms) -> Result<Vec<CheckResult>, String> {
        let mut results = Vec::new();
        for command in &terms.checks {
            let (result, exit) = self.run_check(command, terms).await;
            self.events.emit(Event::Check(result.clone())).await;
            let mut pending = self.pending.lock();
            if exit == Exit::TimedOut && !pending.timed_out.insert(command.clone()) {
                pending.timed_out.clear();
                let limit = text::duration(terms.check_time_limit());
                return Err(format!(
                    "the check `{command}` timed out twice at {limit}; \
                     if it needs longer, use /goal resume --check-timeout TIME"
                ));
            }
            results.push(result);
        }
        Ok(results)
    }

    async fn run_check(&self, command: &str, terms: &Terms) -> (CheckResult, Exit) {
        let start = |()| {
            self.commands
                .executor
                .start(command, &self.folder, Confinement::Sandboxed, None)
                .map_err(|error| error.to_string())
        };
        let started = self.refuse_denied(&[command.to_owned()]).and_then(start);
        let running = match started {
            Ok(running) => running,
            Err(why) => return (CheckResult::new(command, CANT_RUN, why), Exit::Code(CANT_RUN)),
        };
        let capture = running.capture.clone();
        // A check's output goes into reports, which may be made where these variables aren't set.
        capture.lock().secrets = self.commands.executor.secrets.with_environment();
        let exit = running.wait(terms.check_time_limit()).await;
        let mut result = CheckResult::new(command, exit.code(), capture.lock().tail(OUTPUT_TAIL));
        if !result.passed() {
            result.note = self.explain_failure(&result, exit, terms);
        }
        (result, exit)
    }

    /// What the output doesn't say: where the check ran, which program it was, and whether a limit stopped it.
    fn explain_failure(&self, result: &CheckResult, exit: Exit, terms: &Terms) -> String {
        let remark = match exit {
            Exit::TimedOut => {
                format!("It timed out after {} (--check-timeout).", text::duration(terms.check_time_limit()))
            }
            Exit::Code(code) => {
                self.commands.executor.sandbox.explain(&result.output, code).unwrap_or_default().to_owned()
            }
        };
        let program = match self.find_program(&result.command) {
            Ok(found) => format!("the program was {found}"),
            Err(missing) => missing,
        };
        format!("It ran in {}; {program}. {remark}", self.folder.display()).trim_end().to_owned()
    }

    /// Where a check's program is, or that it is missing.
    pub(super) fn find_program(&self, command: &str) -> Result<String, String> {
        let script = Script::parse(command);
        let name = script.first_word().unwrap_or_default();
        match crate::exec::locate(name, &self.folder) {
            Some(path) => Ok(path.display().to_string()),
            None if matches!(name, "" | "cd" | "exit" | "set" | "source" | "." | ":") => Ok("bash".into()),
            None => Err(format!("the program {name} was not found")),
        }
    }
}
