//! The goal panel beside the transcript.

use std::{collections::VecDeque, iter::once, time::Instant};

use goalgate::{
    goal::{Change, ChangeKind, GoalState, Tally},
    protocol::Stage,
    text,
};
use ratatui::{buffer::Buffer, layout::Rect, text::Line};

use super::{Budget, Panel, cost, labelled, latest, reason};
use crate::{
    tui::{
        app::App,
        panes::framed,
        render::{self, Row, span},
        theme::{self, ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, WARN},
        transcript::check_row,
    },
    view::GoalProgress,
};

const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const TREND_STEPS: usize = 5;
const NO_CHECK: &str = "No check: only the evaluator judges. /goal edit --check 'CMD' adds one.";

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer, now: Instant) {
    let panel = Panel::new(app, now);
    let inside = framed(panel.frame(), area, buffer);
    let mut sections = match panel.goal {
        Some(goal) => vec![
            vec![Row::of(vec![span(text::brief(&goal.condition, 600), BOLD)])],
            panel.alerts(),
            panel.chart(goal, inside.width.into(), usize::from(inside.height / 4).clamp(3, 10)),
            panel.figures(goal, inside.width.into()),
            panel.evidence(goal),
            panel.history(goal, inside.width.into()),
            panel.files(),
        ],
        None => vec![panel.alerts(), advice()],
    };
    sections.extend(panel.extras());
    render::draw(&squeeze(&sections, inside), inside, buffer);
}

/// Lays the sections out with a blank line between them, shortening the longest until all fit.
fn squeeze(sections: &[Vec<Row>], area: Rect) -> Vec<Line<'static>> {
    let sections: Vec<_> =
        sections.iter().filter(|rows| !rows.is_empty()).map(|rows| render::layout(rows, area.width.into())).collect();
    let mut heights: Vec<_> = sections.iter().map(Vec::len).collect();
    let mut gap = 1;
    while heights.iter().map(|height| height + gap).sum::<usize>() > usize::from(area.height) + gap {
        match heights.iter_mut().max() {
            Some(tallest) if *tallest > 5 || (gap == 0 && *tallest > 1) => *tallest -= 1,
            _ if gap > 0 => gap = 0,
            _ => break,
        }
    }
    let mut lines = Vec::new();
    for (mut section, height) in sections.into_iter().zip(heights) {
        let was_cut = !section.split_off(height).is_empty();
        if let Some(last) = section.last_mut().filter(|_| was_cut) {
            last.spans.push(span(" …", DIM));
            *last = render::fit(&last.spans, area.width.into()).into();
        }
        lines.extend(section.into_iter().chain((gap > 0).then(Line::default)));
    }
    lines
}

fn advice() -> Vec<Row> {
    let mut rows = vec![Row::of(vec![span("A good goal says:", PLAIN)]), Row::blank()];
    for (what, example) in [
        ("the end state", "logins time out after an hour"),
        ("how to verify it", "`pytest tests/auth` exits 0"),
        ("what must not change", "--protect 'migrations/**'"),
    ] {
        rows.push(Row::led(span("• ", DIM), vec![span(what, PLAIN)]));
        rows.push(Row::led(span("  ", DIM), vec![span(example, DIM)]));
    }
    rows
}

/// The size of each recent call, and how much of all the prompts came from the cache.
fn sparkline(progress: &GoalProgress, width: usize) -> Row {
    let calls = latest(&progress.calls, width.saturating_sub(19));
    let most = calls.clone().copied().max().unwrap_or(1).max(1);
    let sparks: String = calls.map(|tokens| SPARKS[(*tokens as f64 / most as f64 * 7.0) as usize]).collect();
    let usage = progress.usage;
    let hits = usage.cache_read as f64 / usage.prompt() as f64;
    let cache = (usage.cache_read > 0).then(|| span(format!("cache {:.0}%", hits * 100.0), DIM));
    Row::split(vec![span("calls  ", DIM), span(sparks, ACCENT)], cache)
}

/// How many tests passed at the first run and at the latest ones.
fn trend_row(trend: &VecDeque<Tally>) -> Row {
    let mut steps: Vec<_> = trend.iter().map(|tally| tally.passed.to_string()).collect();
    if steps.len() > TREND_STEPS {
        steps.splice(1..=steps.len() - TREND_STEPS + 1, ["…".to_owned()]);
    }
    Row::cut(vec![span(format!("  passing {}", steps.join(" → ")), DIM)])
}

fn gauge(budget: &Budget, width: usize) -> Row {
    let cells = width.saturating_sub(23);
    let full = ((budget.share * cells as f64).round() as usize).min(cells);
    let bar = vec![
        span(format!("{:7}", budget.name), DIM),
        span("━".repeat(full), if budget.is_nearly_spent() { WARN } else { ACCENT }),
        span("─".repeat(cells - full), DIM),
    ];
    Row::split(bar, [span(budget.label(), DIM)])
}

impl Panel<'_> {
    fn figures(&self, goal: &GoalState, width: usize) -> Vec<Row> {
        let progress = &self.app.summary.progress;
        let what = if goal.terms.metric.is_some() { "no gain" } else { "blocks" };
        let blocks = goal.phase.is_active().then(|| span(format!("{what} {}/{}", goal.blocks, goal.block_cap), DIM));
        let mut rows = vec![
            Row::cut(self.elapsed(goal)),
            Row::split(self.evaluations(goal), blocks),
            Row::split(self.tokens(goal), cost(goal)),
        ];
        if progress.calls.len() > 1 {
            rows.push(sparkline(progress, width));
        }
        rows.extend(self.budgets(goal).iter().map(|budget| gauge(budget, width)));
        rows
    }

    fn history(&self, goal: &GoalState, width: usize) -> Vec<Row> {
        let marks = self.round_marks(goal, width);
        let reason = Row::of(reason(goal));
        if marks.is_empty() { vec![reason] } else { vec![Row::cut(marks), reason] }
    }

    fn evidence(&self, goal: &GoalState) -> Vec<Row> {
        let mut rows = Vec::new();
        for command in &goal.terms.checks {
            rows.push(check_row(
                command,
                goal.terms.found.contains(command),
                self.result_of(command),
                self.tally_of(command),
            ));
            rows.extend(self.app.summary.progress.trends.get(command).filter(|trend| trend.len() > 1).map(trend_row));
        }
        rows.extend(goal.parts.iter().map(|part| Row::led(theme::tick(part.met), vec![span(&part.text, PLAIN)])));
        if !goal.terms.protect.is_empty() {
            let globs = vec![span("▪ ", DIM), span(goal.terms.protect.join(" "), PLAIN)];
            rows.push(Row::split(globs, [span("protected", DIM)]));
        }
        if goal.terms.checks.is_empty() && goal.phase.is_active() {
            rows.push(Row::of(vec![span(NO_CHECK, DIM)]));
        }
        rows
    }

    fn files(&self) -> Vec<Row> {
        let (files, count) = self.app.summary.progress.files();
        if count == 0 {
            return Vec::new();
        }
        let rows = files.iter().take(20).map(|Change { kind, path }| {
            let mark = match kind {
                ChangeKind::Added => span("+ ", GOOD),
                ChangeKind::Changed => span("~ ", WARN),
                ChangeKind::Deleted => span("− ", BAD),
            };
            Row::cut(vec![mark, span(path, PLAIN)])
        });
        once(Row::cut(labelled("Files changed", count))).chain(rows).collect()
    }

    /// Sections that are there only when they hold something.
    fn extras(&self) -> Vec<Vec<Row>> {
        let summary = &self.app.summary;
        let [todo_tally, task_tally] = self.tallies();
        // If the list is cut, what is being done now stays in view.
        let first =
            summary.todos.iter().position(|todo| todo.status != Stage::Completed).unwrap_or(0).saturating_sub(1);
        let todos = summary.todos[first..]
            .iter()
            .map(|todo| Row::cut(vec![theme::of_stage(todo.status), span(&todo.content, PLAIN)]));
        let helpers = summary
            .helpers
            .iter()
            .map(|(name, doing)| Row::cut(vec![span("● ", ACCENT), span(format!("{name} "), PLAIN), span(doing, DIM)]));
        let heading = (!summary.helpers.is_empty()).then(|| labelled("In the background", summary.helpers.len()));
        vec![
            todo_tally.map(Row::cut).into_iter().chain(todos).collect(),
            task_tally.into_iter().chain(heading).map(Row::cut).chain(helpers).collect(),
        ]
    }
}
