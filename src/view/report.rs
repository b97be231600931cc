//! A goal's story, as Markdown fit for a pull request or as JSON.

use std::{fmt::Write, fs::File, io::Write as _, os::unix::fs::OpenOptionsExt, path::PathBuf};

use goalgate::{
    config::Secrets,
    gate::name_of_point,
    goal::{Change, CheckResult, Fate, GoalState, Phase},
    protocol::{Round, Status},
    text,
};
use serde_json::{Value, json};

use crate::view::Summary;

/// GitHub refuses a comment of over 65,536.
const LONGEST: usize = 59_000;
const ROUNDS_SHOWN: usize = 30;
const CHECKS_SHOWN: usize = 10;

pub struct Report<'a> {
    summary: &'a Summary,
    goal: GoalState,
    secrets: Secrets,
}

impl<'a> Report<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        let secrets = Secrets::default().with_environment();
        Self { summary, goal: summary.goal.clone().unwrap_or_default(), secrets }
    }

    /// The last that is about the files as they are.
    fn last_round(&self) -> Option<&Round> {
        let mut rounds = self.summary.progress.rounds.iter();
        rounds.rfind(|round| round.fate != Some(Fate::Rejected) || round.status == Status::Achieved)
    }

    /// The round that achieved the goal.
    fn winning_round(&self) -> Option<&Round> {
        self.last_round().filter(|_| self.goal.phase == Phase::Achieved)
    }

    /// The status and its reason.
    fn ending(&self) -> (String, &str) {
        let outcome = if self.summary.goal.is_some() { &self.summary.progress.outcome } else { &self.summary.outcome };
        match (self.summary.goal.as_ref().map(|goal| goal.phase), outcome) {
            (Some(Phase::Achieved), _) => ("achieved".into(), &self.goal.reason),
            (Some(Phase::Failed), _) => ("failed".into(), &self.goal.reason),
            (Some(Phase::Cleared), _) => ("cleared".into(), ""),
            (Some(Phase::Paused) | None, Some(outcome)) => (outcome.status.to_string(), &outcome.reason),
            (Some(Phase::Paused), None) => ("interrupted".into(), ""),
            (Some(Phase::Working) | None, _) => ("running".into(), ""),
        }
    }

    fn notes(&self) -> Vec<String> {
        let progress = &self.summary.progress;
        let mut notes = match self.winning_round() {
            Some(round) => round.assurance(&progress.denied),
            None => progress.outcome.iter().flat_map(|outcome| outcome.notes.clone()).collect(),
        };
        if let Some(summary) = progress.scores.summary().filter(|summary| !notes.contains(summary)) {
            notes.insert(0, summary);
        }
        if progress.rounds.is_empty() && !self.goal.terms.checks.is_empty() {
            notes.push(format!("checks not yet run: {}", self.goal.terms.checks.join("; ")));
        }
        if let Some(round) = progress.rewound {
            notes.push(format!("rewound: the files have since been put back to {}", name_of_point(round)));
        }
        notes
    }

    pub fn json(&self) -> String {
        let (status, reason) = self.ending();
        let spent = self.goal.spent;

        let assurance = self.winning_round().map(Round::basis);
        let progress = &self.summary.progress;
        let mut report = json!({
            "condition": self.goal.condition,
            "status": status,
            "reason": reason,
            "assurance": assurance,
            "terms": self.goal.terms,
            "rounds": progress.rounds,
            "denied": progress.denied,
            "checks": self.last_round().map(|round| &round.checks),
            "files": progress.files().0,
            "summary": self.last_words(), "diffstat": progress.diffstat, "tokens": spent.tokens,
            "cost": spent.cost,
            "seconds": spent.seconds,
        });
        if self.goal.terms.metric.is_some() {
            report["scores"] = json!(progress.scores);
        }
        self.mask_strings(&mut report);
        format!("{report:#}")
    }

    fn mask_strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.secrets.mask(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_strings(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_strings(field)),
            _ => {}
        }
    }

    /// Sections are whole or left out, so that a cut never leaves a fence open.
    pub fn markdown(&self) -> String {
        let mut report = String::new();
        for section in
            [self.heading(), self.workers_summary(), self.checks(), self.files(), self.rounds(), self.earlier_goals()]
        {
            let fits = report.chars().count() + section.chars().count() <= LONGEST;
            report +=
                if fits { &section } else { "\nA section is left out for length; `goalgate report --json` has it.\n" };
        }
        report
    }

    fn heading(&self) -> String {
        let (status, reason) = self.ending();
        let spent = self.goal.spent;
        let mut section = match self.summary.goal {
            Some(_) => format!("## Goal: {status}\n\n{}\n", self.fenced(&self.goal.condition, 4000)),
            None => format!("## No goal was set: {status}\n"),
        };
        if !reason.is_empty() {
            let _ = write!(section, "\n**Reason:** {}\n", self.inline(reason, 2000));
        }
        section.push('\n');
        for note in self.notes() {
            let (label, rest) = note.split_once(": ").unwrap_or(("note", &note));
            let _ = writeln!(section, "- **{label}:** {}", self.inline(rest, 1000));
        }
        if !self.goal.terms.protect.is_empty() {
            let _ = writeln!(section, "- **protected:** {}", self.inline(&self.goal.terms.protect.join(" "), 500));
        }
        let cost = spent.cost.map_or(String::new(), |cost| format!(", ${cost:.2}"));
        let time = text::duration(text::seconds(spent.seconds));
        section + &format!("- **spent:** {} tokens{cost}, {time}, by the worker and the evaluator\n", spent.tokens)
    }

    fn checks(&self) -> String {
        let checks = self.last_round().map_or(&[][..], |round| &round.checks);
        let shown = checks.iter().take(CHECKS_SHOWN).map(|check| self.check(check));
        section("Checks", shown.collect(), checks.len().saturating_sub(CHECKS_SHOWN))
    }

    fn check(&self, check: &CheckResult) -> String {
        let mark = if check.passed() { "✅" } else { "❌" };
        let mut entry = format!("\n{mark} {} exited {}", self.inline(&check.command, 300), check.exit_code);
        entry.extend(check.tests.as_ref().map(|tally| format!(", {tally}")));
        entry.extend(check.before.as_ref().map(|before| format!(" (before the work: {})", before.summary())));
        entry.push('\n');
        let output = self.secrets.mask(&check.output);
        if !output.trim().is_empty() {
            let _ = writeln!(entry, "\n{}", self.fenced(text::tail(output.trim_end(), 1200), 1200));
        }
        entry
    }

    fn rounds(&self) -> String {
        let rounds = &self.summary.progress.rounds;
        let earlier = rounds.len().saturating_sub(ROUNDS_SHOWN);
        let shown = rounds.iter().skip(earlier).map(|round| self.round(round));
        section("Rounds", shown.collect(), earlier)
    }

    fn round(&self, Round { number, status, reason, .. }: &Round) -> String {
        match self.summary.progress.scores.attempts().iter().rfind(|attempt| attempt.round == *number) {
            Some(attempt) => {
                format!("\n- Round {number}: {}", self.inline(&format!("{attempt}. {}", attempt.idea), 700))
            }
            None => format!("\n- Round {number}, {status}: {}", self.inline(reason, 500)),
        }
    }

    fn last_words(&self) -> &str {
        self.summary.progress.outcome.as_ref().map_or("", |outcome| outcome.text.trim())
    }

    fn workers_summary(&self) -> String {
        let words = self.last_words();
        section(
            "The worker's summary",
            if words.is_empty() { String::new() } else { format!("\n{}", self.fenced(words, 6000)) },
            0,
        )
    }

    fn file(&self, change: &Change) -> String {
        format!("\n- {}", self.inline(&change.to_string(), 150))
    }

    fn files(&self) -> String {
        let (files, count) = self.summary.progress.files();
        let body = match &self.summary.progress.diffstat {
            Some(stat) if count > 0 => {
                let lines = stat
                    .files
                    .iter()
                    .map(|(change, added, removed)| format!("{} +{added} −{removed}", self.file(change)));
                format!("\n{stat}\n{}", lines.collect::<String>())
            }
            _ => files.iter().map(|change| self.file(change)).collect(),
        };
        section("Files", body, count - files.len())
    }

    fn earlier_goals(&self) -> String {
        let entry = |(condition, files): &(String, Vec<Change>)| {
            format!(
                "\n{}\n{}\n",
                self.inline(condition, 500),
                files.iter().map(|change| self.file(change)).collect::<String>()
            )
        };
        section("Work for the goals that this one replaced", self.summary.replaced.iter().map(entry).collect(), 0)
    }

    /// In a code span nothing is a link, a mention or HTML.
    fn inline(&self, text: &str, limit: usize) -> String {
        let text = text::printable(&text::brief(&self.secrets.mask(text), limit)).into_owned();
        let ticks = "`".repeat(longest_ticks(&text) + 1);
        let pad = if text.contains('`') { " " } else { "" };
        format!("{ticks}{pad}{text}{pad}{ticks}")
    }

    fn fenced(&self, text: &str, limit: usize) -> String {
        let masked = self.secrets.mask(text);
        let plain = text::without_escapes(text::head(&masked, limit));
        let fence = "`".repeat((longest_ticks(&plain) + 1).max(3));
        format!("{fence}text\n{}\n{fence}", text::printable(&plain))
    }
}

fn section(title: &str, body: String, left_out: usize) -> String {
    let more = if left_out > 0 { format!("\n\n{left_out} more are left out.") } else { String::new() };
    if body.is_empty() { body } else { format!("\n### {title}\n{}{more}\n", body.trim_end()) }
}

fn longest_ticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// `--report FILE`.
pub struct ReportFile(PathBuf);

impl ReportFile {
    /// Fails now, and not after a night's work, if the file's folder is missing.
    pub fn new(path: PathBuf) -> Result<Self, String> {
        let path = std::path::absolute(&path).map_err(|error| format!("--report: {error}"))?;
        if path.is_dir() || !path.parent().is_some_and(|folder| folder.is_dir()) {
            return Err(format!("--report {}: give a file in a folder that exists", path.display()));
        }
        Ok(Self(path))
    }

    pub fn write(&self, summary: &Summary) -> Result<(), String> {
        // A command may have left a link here, to steer this unsandboxed write.
        let flags = if self.0.starts_with("/dev") { 0 } else { libc::O_NOFOLLOW };
        let file = File::options().write(true).create(true).truncate(true).custom_flags(flags).open(&self.0);
        let written = file.and_then(|mut file| file.write_all(Report::new(summary).markdown().as_bytes()));
        written.map_err(|error| format!("can't write the report {}: {error}", self.0.display()))
    }
}
