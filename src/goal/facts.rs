//! What the harness saw for itself. A fact can close the gate; only the evaluator can open it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Change, CommandLog};
use crate::text;

const BUDGET: usize = 8000;

/// One check, as the harness ran it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckResult {
    /// The shell line.
    pub command: String,
    /// Anything but 0 is a failure.
    pub exit_code: i32,
    /// The end of its output.
    pub output: String,
    /// For a failure: where it ran and what it found there, or that it timed out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

impl CheckResult {
    /// A check's result.
    pub fn new(command: impl Into<String>, exit_code: i32, output: impl Into<String>) -> Self {
        Self { command: command.into(), exit_code, output: output.into(), note: String::new() }
    }

    /// Whether it exited 0.
    pub fn passed(&self) -> bool {
        self.exit_code == 0
    }
}

/// The evidence for one round. A host fills in what it knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// Each check, run just now. A check of the goal's that is missing here counts as failed.
    pub checks: Vec<CheckResult>,
    /// Protected files that differ from how they began. `None` means that nobody compared them, which blocks a goal
    /// that protects any.
    pub protected_changed: Option<Vec<String>>,
    /// Commands named in the condition that nobody ran.
    pub never_run: Vec<String>,
    /// The worker's commands since the goal was set.
    pub commands: CommandLog,
    /// The files that differ from when the goal was set; `None` if that isn't known.
    pub files: Option<Vec<Change>>,
    /// Whether the files are known to be as they were at the last round.
    pub files_unchanged: bool,
    /// The diff of tests and test configuration that existed before.
    pub test_diff: String,
    /// Todos and tasks that aren't done.
    pub open_work: Vec<String>,
}

impl Facts {
    pub(crate) fn changed_protected_files(&self) -> &[String] {
        self.protected_changed.as_deref().unwrap_or_default()
    }

    /// The facts in at most 8,000 characters, saying what was left out.
    pub fn to_json(&self) -> Value {
        let mut scale = 1.0;
        loop {
            let json = self.at_scale(scale);
            if scale == 0.0 || json.to_string().chars().count() <= BUDGET {
                return json;
            }
            scale = if scale < 0.005 { 0.0 } else { scale * 0.75 };
        }
    }

    fn at_scale(&self, scale: f64) -> Value {
        let scaled = |full: usize| (full as f64 * scale) as usize;
        let mut left_out = Vec::new();
        let mut cut = |what: &str, items: Vec<Value>, most: usize| {
            if items.len() > most {
                left_out.push(format!("{} {what}", items.len() - most));
            }
            items.into_iter().take(most).collect::<Value>()
        };
        let strings = |items: &[String]| items.iter().map(|item| text::brief(item, 200).into()).collect();
        let checks = self.checks.iter().map(|check| {
            let command = text::head_and_tail(&check.command, scaled(4000).max(200));
            let output = text::tail(&check.output, scaled(2000));
            let mut shown = json!({"command": command, "exit_code": check.exit_code, "output": output});
            if !check.note.is_empty() {
                shown["note"] = text::head(&check.note, 300).into();
            }
            shown
        });
        let files = self.files.iter().flatten().map(|change| text::head_and_tail(&change.to_string(), 300).into());
        let (commands, commands_left_out) = self.commands.to_json(scaled(160), scaled(12), scaled(400).max(120));
        let test_diff = text::head_and_tail(&self.test_diff, scaled(5000));
        let mut facts = json!({
            "checks": cut("checks", checks.collect(), scaled(400)),
            "commands": commands,
            "files": if self.files.is_some() { cut("files", files.collect(), scaled(150)) } else { "unknown".into() },
        });
        for (name, value) in [
            ("protected_files_changed", cut("protected files", strings(self.changed_protected_files()), scaled(60))),
            ("never_run", cut("commands never run", strings(&self.never_run), scaled(60))),
            ("open_todos_and_tasks", cut("todos and tasks", strings(&self.open_work), scaled(60))),
        ] {
            if value != json!([]) {
                facts[name] = value;
            }
        }
        if !test_diff.is_empty() {
            facts["diff_of_existing_tests"] = test_diff.as_ref().into();
        }
        if commands_left_out > 0 {
            left_out.push(format!("{commands_left_out} older commands"));
        }
        if test_diff != self.test_diff {
            left_out.push("the middle of the diff".into());
        }
        left_out.push("the start of any long output".into());
        facts["left_out"] = left_out.join("; ").into();
        facts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::goal::{ChangeKind, CommandRun};

    fn run(command: &str, output: &str, ended_ms: u64) -> CommandRun {
        CommandRun { command: command.into(), exit_code: 0, output: output.into(), ended_ms }
    }

    #[test]
    fn repeats_staleness_and_pipelines_are_marked() {
        let mut facts = Facts::default();
        for run in [run("bench", "9s", 1), run("test | tail", "ok", 2), run("bench", "7s", 3), run("bench", "4s", 9)] {
            facts.commands.record(run);
        }
        facts.commands.files_changed_at(5);
        let commands = &facts.to_json()["commands"];
        assert!(commands[0]["stale"].is_string() && commands[0]["pipeline"].is_string());
        let first_run = json!({"exit_code": 0, "output": "9s"});
        assert_eq!(
            commands[1],
            json!({"command": "bench", "exit_code": 0, "runs": 3, "first_run": first_run, "output": "4s"})
        );
    }

    #[test]
    fn a_flood_of_facts_fits_and_says_what_is_missing() {
        let long = "\"好\n".repeat(2000);
        let mut facts =
            Facts { checks: vec![CheckResult::new("check", 1, &long)], test_diff: long.clone(), ..Facts::default() };
        facts.files = Some((0..5000).map(|n| Change { path: format!("file-{n}"), kind: ChangeKind::Added }).collect());
        for n in 0..1000 {
            facts.commands.record(run(&format!("step {n}"), &long, n));
        }
        let json = facts.to_json().to_string();
        assert!(json.chars().count() <= BUDGET);
        assert!(
            ["\"check\"", "step 0", "step 999", "older commands", " files"].iter().all(|part| json.contains(part)),
            "{json}"
        );
    }
}
