//! The goal panel as a strip above the transcript, on a narrow screen.

use std::time::Instant;

use goalgate::{goal::GoalState, protocol::Stage, text};
use ratatui::{buffer::Buffer, layout::Rect, text::Span};

use super::{Panel, cost, reason};
use crate::tui::{
    app::App,
    panes::{framed, take_top},
    render::{self, Row, Spans, span},
    theme::{self, ACCENT, BOLD, DIM, PLAIN, WARN},
};

pub fn draw(app: &App, area: &mut Rect, buffer: &mut Buffer, now: Instant) {
    let panel = Panel::new(app, now);
    let width = usize::from(area.width.saturating_sub(4));
    let mut rows = match panel.goal {
        Some(goal) => vec![
            Row::cut(vec![span(text::brief(&goal.condition, 200), BOLD)]),
            Row::split(panel.figures_line(goal), panel.tightest_budget(goal)),
            Row::split(panel.evidence_line(goal), panel.round_marks(goal, 20)),
            Row::cut(reason(goal)),
        ],
        None => vec![Row::cut(vec![
            span("/goal ", ACCENT),
            span("the end state, how to verify it, and what must not change", DIM),
        ])],
    };
    if let Some(goal) = panel.goal {
        let mut chart = panel.chart(goal, width, usize::from(area.height / 4 + 1).clamp(3, 8));
        // A short screen has no room for the legend, or for the reason that the transcript gives too.
        if area.height < 30 && chart.pop().is_some() {
            rows.pop();
        }
        rows.extend(chart);
    }
    rows.extend(panel.extras_line());
    let mut lines = render::layout(&rows, width);
    lines.extend(render::layout(&panel.alerts(), width).into_iter().take(2));
    if area.height >= lines.len() as u16 + 6 {
        let inside = framed(panel.frame(), take_top(area, lines.len() as u16 + 2), buffer);
        render::draw(&lines, inside, buffer);
    } else {
        let (heading, state) = panel.titles();
        Row::split(vec![heading], [state]).draw(take_top(area, 1), buffer);
    }
}

impl Panel<'_> {
    fn figures_line(&self, goal: &GoalState) -> Spans {
        let evaluations = self.evaluations(goal);
        let figures = [self.elapsed(goal), evaluations, self.tokens(goal), Vec::from_iter(cost(goal))];
        figures.join(&span("   ", PLAIN))
    }

    fn tightest_budget(&self, goal: &GoalState) -> Option<Span<'static>> {
        let budget = self.budgets(goal).into_iter().max_by(|a, b| a.share.total_cmp(&b.share))?;
        Some(span(budget.label(), if budget.is_nearly_spent() { WARN } else { DIM }))
    }

    /// What still fails comes first, since the line may be cut.
    fn evidence_line(&self, goal: &GoalState) -> Spans {
        let check = |command: &String| {
            let found = if goal.terms.found.contains(command) { " (found)" } else { "" };
            let tally = self.tally_of(command).map_or(String::new(), |tally| format!(": {tally}"));
            (
                self.result_of(command).map(|result| result.passed()),
                format!("{}{found}{tally}", text::brief(command, 60)),
            )
        };
        let parts = goal.parts.iter().map(|part| (Some(part.met), text::brief(&part.text, 60)));
        let mut items: Vec<_> = goal.terms.checks.iter().map(check).chain(parts).collect();
        items.sort_by_key(|(passed, _)| *passed == Some(true));
        let spans = items
            .iter()
            .flat_map(|(passed, name)| [passed.map_or(span("○ ", DIM), theme::tick), span(format!("{name}  "), PLAIN)]);
        let no_check = if goal.phase.is_active() {
            "No check: /goal edit --check 'CMD' adds one"
        } else {
            "Judged, with no check"
        };
        spans.chain(goal.terms.checks.is_empty().then(|| span(no_check, DIM))).collect()
    }

    fn extras_line(&self) -> Option<Row> {
        let summary = &self.app.summary;
        let mut line: Spans = self.tallies().into_iter().flatten().flatten().collect();
        if let Some(todo) = summary.todos.iter().find(|todo| todo.status == Stage::InProgress) {
            line.extend([theme::of_stage(todo.status), span(format!("{}   ", todo.content), PLAIN)]);
        }
        for (name, doing) in &summary.helpers {
            line.extend([
                span("● ", ACCENT),
                span(format!("{name} "), PLAIN),
                span(format!("{}  ", doing.trim()), DIM),
            ]);
        }
        (!line.is_empty()).then(|| Row::cut(line))
    }
}
