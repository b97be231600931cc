//! One thing in the transcript, and how it looks.

use std::time::Instant;

use goalgate::{
    goal::{CheckResult, Diffstat, Doubt, DoubtKind, Tally},
    protocol::{Outcome, Round, Status},
    text,
};
use ratatui::text::{Line, Span};

use super::{
    card::Card,
    prose::{Prose, Voice},
    tool::{FOLDED_OUTPUT, Fold, Tool, ToolState, exit_code, output_rows},
};
use crate::tui::{
    render::{self, Code, DiffPiece, Row, span},
    theme::{self, ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, WARN},
};

const FILES_IN_ENDING: usize = 5;
const NEXT_STEPS: [(&str, &str); 4] = [
    ("/diff", "review"),
    ("/report", "for a pull request"),
    ("!git add -A && git commit -m …", "commit"),
    ("/rewind 0", "undo"),
];

pub enum Content {
    Prose(Prose),
    Tool(Tool),
    Diff(DiffPiece),
    Card(Box<Card>),
    Gate(Round),
    Ending(Outcome, Option<Diffstat>),
    /// What the user should read.
    Notice(String),
    /// What the harness told the worker; one line unless opened.
    Note(String),
}

/// How the transcript is being shown.
#[derive(Clone, Copy, PartialEq)]
pub struct Look {
    pub width: usize,
    pub fold: Fold,
    pub now: Instant,
}

pub struct Cell {
    pub content: Content,
    /// Opened on its own, because a search found something inside.
    revealed: bool,
    /// The rows, and how they were folded.
    rows: Option<(Fold, Vec<Row>)>,
    /// The lines, and their width.
    lines: Option<(usize, Vec<Line<'static>>)>,
}

impl Cell {
    pub fn new(content: Content) -> Self {
        Self { content, revealed: false, rows: None, lines: None }
    }

    pub fn forget_layout(&mut self) {
        self.rows = None;
        self.lines = None;
    }

    pub fn edit(&mut self) -> &mut Content {
        self.forget_layout();
        &mut self.content
    }

    /// Opens it if it holds `needle`, which is in lower case, and returns the lines where that is.
    pub fn reveal(&mut self, needle: &str, look: Look) -> Vec<usize> {
        let holds_it = |text: &str| text.to_lowercase().contains(needle);
        if !self.content.texts().into_iter().any(holds_it) {
            return Vec::new();
        }
        self.revealed = true;
        let lines = self.lines(look);
        let hits: Vec<_> = (0..lines.len()).filter(|at| holds_it(&lines[*at].to_string())).collect();
        // A match that wrapping has split is shown by its cell.
        if hits.is_empty() { vec![0] } else { hits }
    }

    pub fn lines(&mut self, look: Look) -> &[Line<'static>] {
        let fold = if self.revealed { Fold::Open } else { look.fold };
        let has_clock = matches!(self.content, Content::Tool(Tool { state: ToolState::Running { .. }, .. }));
        if has_clock || self.rows.as_ref().is_some_and(|(made_for, _)| *made_for != fold) {
            self.forget_layout();
        }
        self.lines.take_if(|(width, _)| *width != look.width);
        let (_, rows) = self.rows.get_or_insert_with(|| (fold, self.content.rows(fold, look.now)));
        &self.lines.get_or_insert_with(|| (look.width, render::layout(rows, look.width))).1
    }
}

impl Content {
    /// All of its text, shown or folded.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::Prose(prose) => vec![&prose.text],
            Self::Tool(Tool { subject, state: ToolState::Done(output), .. }) => {
                vec![subject, output.diff.as_ref().unwrap_or(&output.content)]
            }
            Self::Tool(tool) => vec![&tool.subject],
            Self::Gate(round) => {
                round.checks.iter().flat_map(|check| [&*check.command, &check.output]).chain([&*round.reason]).collect()
            }
            Self::Card(card) => card.baseline.iter().flat_map(|check| [&*check.command, &check.output]).collect(),
            Self::Diff(piece) => piece.heading.iter().map(|file| &*file.path).chain([&*piece.text]).collect(),
            Self::Ending(outcome, _) => outcome.notes.iter().chain([&outcome.reason]).map(String::as_str).collect(),
            Self::Notice(text) | Self::Note(text) => vec![text],
        }
    }

    pub fn as_markdown(&self) -> String {
        let quoted = || self.texts().join("\n").lines().map(|line| format!("    {line}\n")).collect::<String>();
        match self {
            Self::Prose(Prose { voice: Voice::Thinking, .. }) => String::new(),
            Self::Prose(Prose { voice: Voice::User | Voice::Reply, continues: true, text, .. }) => text.clone(),
            Self::Prose(Prose { voice: Voice::User, text, .. }) => format!("\n\n## You\n\n{text}"),
            Self::Prose(Prose { voice: Voice::Reply, text, .. }) => format!("\n\n## goalgate\n\n{text}"),
            Self::Tool(tool) => format!("\n\n**{}**\n\n{}", tool.name, quoted()),
            Self::Card(card) if card.baseline.is_empty() => String::new(),
            Self::Card(_) => format!("\n\n**Baseline**\n\n{}", quoted()),
            Self::Gate(round) => format!("\n\n**Gate: {}**\n\n{}", round.status, quoted()),
            Self::Prose(_) | Self::Diff(_) | Self::Ending(..) | Self::Notice(_) | Self::Note(_) => {
                format!("\n\n{}", quoted())
            }
        }
    }

    fn rows(&self, fold: Fold, now: Instant) -> Vec<Row> {
        let mut rows = vec![Row::blank()];
        match self {
            Self::Prose(prose) => return prose.rows(),
            Self::Tool(tool) => return tool.rows(fold, now),
            Self::Ending(outcome, diffstat) => return ending_rows(outcome, diffstat.as_ref()),
            Self::Card(card) => return card.rows(fold),
            Self::Diff(piece) => return piece.rows(Code::Highlighted),
            Self::Gate(round) => rows.extend(round_rows(round, fold)),
            Self::Notice(text) => rows.extend(text.lines().enumerate().map(|(at, line)| {
                Row::led(span(if at == 0 { "! " } else { "  " }, WARN.bold()), vec![span(line, PLAIN)])
            })),
            Self::Note(text) => match fold {
                Fold::Open => rows.extend(render::indented(render::plain(text, DIM), &span("· ", DIM))),
                Fold::Folded => rows.push(Row::cut(vec![span(format!("· {}", text::brief(text, 300)), DIM)])),
            },
        }
        rows
    }
}

/// With no reason, the notes join the round that stands above them.
fn ending_rows(outcome: &Outcome, diffstat: Option<&Diffstat>) -> Vec<Row> {
    let (_, word, style) = theme::of_status(outcome.status);
    let mut rows = Vec::new();
    if !outcome.reason.is_empty() {
        rows.extend([Row::blank(), Row::of(vec![span(format!("◆ Stopped: {word}"), style.bold())])]);
    }
    let mut body = render::plain(&outcome.reason, PLAIN);
    for note in &outcome.notes {
        let (label, rest) = note.split_at(note.find(": ").map_or(0, |at| at + 1));
        body.push(Row::of(vec![span(label, BOLD), span(rest, PLAIN)]));
    }
    if let Some(stat) = diffstat.filter(|stat| stat.file_count > 0) {
        body.extend([Row::blank(), Row::of(vec![span(stat.to_string(), PLAIN)])]);
        for (change, added, removed) in stat.files.iter().take(FILES_IN_ENDING) {
            body.push(Row::split(
                vec![span(format!("  {}", change.path), PLAIN)],
                render::line_counts(*added as usize, *removed as usize),
            ));
        }
        if outcome.status == Status::Achieved {
            let steps = NEXT_STEPS.iter().flat_map(|(line, does)| {
                [
                    span(line.replace(' ', "\u{a0}"), ACCENT),
                    span(format!("\u{a0}{}   ", does.replace(' ', "\u{a0}")), DIM),
                ]
            });
            body.extend([Row::blank(), Row::of(steps.collect())]);
        }
    }
    rows.extend(render::indented(body, &span("┃ ", style)));
    rows
}

fn round_rows(round: &Round, fold: Fold) -> Vec<Row> {
    let (_, word, style) = theme::of_round(round);
    let mut body = render::plain(&round.reason, PLAIN);
    for check in &round.checks {
        body.push(result_row(check));
        if fold == Fold::Open || (!check.passed() && round.status != Status::Achieved) {
            body.extend(output_rows(&check.output, fold, FOLDED_OUTPUT));
        }
    }
    for doubt in &round.doubts {
        let is_said = round.reason.contains(&doubt.reason);
        body.push(Row::led(
            span("? ", WARN),
            vec![span(if is_said { heading_of(doubt) } else { &doubt.reason }, PLAIN)],
        ));
        if fold == Fold::Open || round.status != Status::Achieved {
            body.extend(output_rows(&doubt.output, fold, FOLDED_OUTPUT));
        }
    }
    let title = span(format!("◆ Gate: {word}"), style.bold());
    let mut rows = vec![Row::split(vec![title], [span(format!("round {}", round.number), DIM)])];
    rows.extend(render::indented(body, &span("┃ ", style)));
    rows
}

/// Says whose output follows, since it stands under a check that passed.
fn heading_of(doubt: &Doubt) -> &'static str {
    if doubt.kind == DoubtKind::FailedReplay { "but with the old files back, it fails" } else { "but that is in doubt" }
}

fn result_row(check: &CheckResult) -> Row {
    check_row(&check.command, check.found, Some(check), check.tests.as_ref())
}

/// `tally` is the newest, which may be of a later run than `result`.
pub fn check_row(command: &str, is_found: bool, result: Option<&CheckResult>, tally: Option<&Tally>) -> Row {
    let is_current =
        |result: &&CheckResult| tally.is_none_or(|tally| result.tests.as_ref().is_some_and(|own| own.counts_as(tally)));
    let (mark, right) = match (result.filter(is_current), tally) {
        (Some(result), Some(tally)) if result.passed() == (tally.failed == 0) => {
            (theme::tick(result.passed()), tally_span(tally))
        }
        (Some(result), _) => (theme::tick(result.passed()), exit_code(result.exit_code)),
        (None, tally) => (span("○ ", DIM), tally.map_or(span("check", DIM), tally_span)),
    };
    let found = is_found.then(|| span(" (found)", DIM));
    Row::split([mark, span(text::brief(command, 300), PLAIN)].into_iter().chain(found).collect(), [right])
}

fn tally_span(tally: &Tally) -> Span<'static> {
    span(tally.to_string(), if tally.failed == 0 { GOOD } else { BAD })
}
