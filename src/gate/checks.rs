//! Which checks are in force, and running them.

use super::{Gate, GateError, News, Permit};
use crate::{
    exec::{self, Confinement, Exit},
    goal::{CheckResult, Decision, Terms},
    shell::Script,
    text,
};

const OUTPUT_TAIL: usize = 3000;
/// What a shell exits with for a command that it can't run.
const CANT_RUN: i32 = 126;

impl Gate {
    /// A check that could never be run would make the goal unwinnable, so it is refused at once.
    pub(super) fn refuse_denied(&self, checks: &[String]) -> Result<(), GateError> {
        checks.iter().try_for_each(|check| match self.host.rule_on(check) {
            Permit::Deny(why) => Err(GateError::DeniedCheck { command: check.clone(), why }),
            Permit::Allow | Permit::Ask(_) => Ok(()),
        })
    }

    /// Puts in force the condition's commands that now qualify, asking once about any that would be asked about.
    pub(crate) async fn adopt_checks(&self, mut on_adopted: impl FnMut(&str)) {
        let ready = self.state.lock().candidates.ready(self.root());
        for command in ready {
            let answer = match self.host.rule_on(&command) {
                Permit::Allow => Ok(()),
                Permit::Deny(why) => Err(why),
                Permit::Ask(why) => self.host.approve(&command, &why).await,
            };
            self.state.lock().candidates.settle(&command);
            match answer {
                Ok(()) => {
                    self.controller.amend(Terms::of_checks([command.clone()]));
                    self.publish();
                    on_adopted(&command);
                }
                Err(why) => self.notice(format!("`{command}` is not a check; the evaluator alone judges it. {why}")),
            }
        }
    }

    /// Runs every check afresh. The error is a pause.
    pub(super) async fn run_checks(&self, terms: &Terms) -> Result<Vec<CheckResult>, Decision> {
        let mut results = Vec::new();
        for command in &terms.checks {
            let (result, exit) = self.run_check(command, terms).await;
            self.host.hear(News::Checked(result.clone()));
            let timed_out = &mut self.state.lock().timed_out;
            if exit == Exit::TimedOut && !timed_out.insert(command.clone()) {
                timed_out.clear();
                let limit = text::duration(terms.check_time_limit());
                return Err(Decision::Paused(format!(
                    "the check `{command}` timed out twice at {limit}; \
                     if it needs longer, use /goal resume --check-timeout TIME"
                )));
            }
            results.push(result);
        }
        Ok(results)
    }

    async fn run_check(&self, command: &str, terms: &Terms) -> (CheckResult, Exit) {
        // A check runs the worker's code, so what it changes is the worker's doing.
        let _running = self.work.command_running();
        let started = self
            .refuse_denied(&[command.to_owned()])
            .and_then(|()| Ok(self.executor.start(command, self.root(), Confinement::Sandboxed, None)?));
        let running = match started {
            Ok(running) => running,
            Err(why) => return (CheckResult::new(command, CANT_RUN, why.to_string()), Exit::Code(CANT_RUN)),
        };
        let capture = running.capture.clone();
        // A check's output goes into reports, which may be made where these variables aren't set.
        capture.lock().secrets = self.executor.secrets.with_environment();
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
            Exit::Code(code) => self.executor.sandbox.explain(&result.output, code).unwrap_or_default().to_owned(),
        };
        let program = match self.find_program(&result.command) {
            Ok(found) => format!("the program was {found}"),
            Err(missing) => missing,
        };
        format!("It ran in {}; {program}. {remark}", self.root().display()).trim_end().to_owned()
    }

    /// Where a check's program is, or that it is missing.
    pub(super) fn find_program(&self, command: &str) -> Result<String, String> {
        let script = Script::parse(command);
        let name = script.first_word().unwrap_or_default();
        match exec::locate(name, self.root()) {
            Some(path) => Ok(path.display().to_string()),
            None if matches!(name, "" | "cd" | "exit" | "set" | "source" | "." | ":") => Ok("bash".into()),
            None => Err(format!("the program {name} was not found")),
        }
    }
}
