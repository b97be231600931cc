//! How a one-shot run ends, in the dashboard and out of it: the last lines, the report and the exit code.

use std::{
    io::{IsTerminal, stderr, stdout},
    mem,
};

use goalgate::{
    protocol::{Event, Outcome, Question, Status},
    text,
};

use super::{Style, print_json, say};
use crate::view::{ReportFile, Summary};

const KEPT_OUTPUTS: usize = 8;

pub struct Closing {
    summary: Summary,
    report: Option<ReportFile>,
    report_failure: Option<String>,
    /// The answers to slash commands.
    outputs: Vec<String>,
    /// A line that the dashboard would have put in its input.
    draft: Option<String>,
    is_users_command: bool,
    outcome: Option<Outcome>,
}

impl Closing {
    pub fn new(summary: Summary, report: Option<ReportFile>) -> Self {
        Self {
            summary,
            report,
            report_failure: None,
            outputs: Vec::new(),
            draft: None,
            is_users_command: false,
            outcome: None,
        }
    }

    pub fn apply(&mut self, event: &Event) {
        self.summary.apply(event);
        match event {
            Event::Output { text, .. } if self.outputs.len() < KEPT_OUTPUTS => self.outputs.push(text.clone()),
            Event::Draft { text } => self.draft = Some(text.clone()),
            Event::Edit { path } => self.outputs.push(format!("Edit {path}")),
            Event::ShellStarted { .. } => self.is_users_command = true,
            Event::ToolFinished { output, .. } if mem::take(&mut self.is_users_command) => {
                self.outputs.push(output.content.clone());
            }
            Event::Result(outcome) => {
                self.outcome.get_or_insert_with(|| outcome.clone());
                self.report_failure = self.report.as_ref().and_then(|report| report.write(&self.summary).err());
            }
            _ => {}
        }
    }

    pub fn question(&self) -> Option<&Question> {
        self.summary.questions.front()
    }

    pub fn has_active_goal(&self) -> bool {
        self.summary.active_goal().is_some()
    }

    /// Prints the ending, and returns the exit code.
    pub fn finish(self, style: Style) -> u8 {
        let outcome =
            self.outcome.unwrap_or_else(|| Outcome::new(Status::Interrupted, "the session ended with no result"));
        if let Some(failure) = &self.report_failure {
            say(stderr(), &format!("goalgate: {failure}"));
        }
        let code = match outcome.status.exit_code() {
            0 if self.report_failure.is_some() => Status::Error.exit_code(),
            code => code,
        };
        if style == Style::Json {
            let _ = print_json(&Event::Result(outcome));
            return code;
        }
        let reason = text::one_line(&outcome.reason);
        let mut lines: Vec<_> =
            self.outputs.iter().chain([&outcome.text]).map(|text| text.trim_end_matches('\n').to_owned()).collect();
        lines.extend(self.draft.filter(|draft| !outcome.text.contains(draft)));
        lines.extend(outcome.notes.iter().map(|note| format!("[gate] {}", text::one_line(note))));
        if !reason.is_empty() && outcome.status != Status::Refused {
            lines.push(format!("[goal] {}: {reason}", outcome.status));
        }
        // An error belongs on stderr too, unless both go to the one screen.
        let is_unseen_error = outcome.status == Status::Error && !(stdout().is_terminal() && stderr().is_terminal());
        if !reason.is_empty() && (outcome.status == Status::Refused || is_unseen_error) {
            say(stderr(), &format!("goalgate: {}", outcome.reason));
        }
        for line in lines.iter().filter(|line| !line.trim().is_empty()) {
            say(stdout(), line);
        }
        code
    }
}
