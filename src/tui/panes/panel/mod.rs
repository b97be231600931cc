//! The goal panel: what its two shapes share.

mod chart;
pub mod side;
pub mod strip;

use std::{
    collections::{VecDeque, vec_deque},
    time::Instant,
};

use goalgate::{
    gate::name_of_point,
    goal::{CheckResult, GoalState, Phase, Tally},
    protocol::{Activity, Stage},
    text,
};
use ratatui::{
    style::Color,
    text::{Line, Span},
    widgets::Block,
};

use crate::{
    tui::{
        app::App,
        keys::Action,
        render::{Row, Spans, span},
        theme::{self, ACCENT, DIM, PLAIN, WARN},
    },
    view::{State, switched},
};

struct Panel<'a> {
    app: &'a App,
    goal: Option<&'a GoalState>,
    now: Instant,
}

struct Budget {
    name: &'static str,
    /// How much of it is spent.
    share: f64,
    size: String,
}

impl Budget {
    fn is_nearly_spent(&self) -> bool {
        self.share >= 0.8
    }

    fn label(&self) -> String {
        format!("{:.0}% of {}", self.share * 100.0, self.size)
    }
}

fn labelled(label: &str, value: impl ToString) -> Spans {
    vec![span(format!("{label}: "), DIM), span(value.to_string(), PLAIN)]
}

fn reason(goal: &GoalState) -> Spans {
    let reason = if goal.reason.is_empty() { "none yet".into() } else { text::brief(&goal.reason, 600) };
    labelled(if goal.phase.is_active() { "Last reason" } else { "Reason" }, reason)
}

fn cost(goal: &GoalState) -> Option<Span<'static>> {
    goal.spent.cost.map(|cost| span(format!("${cost:.2}"), PLAIN))
}

fn short(tokens: f64) -> String {
    match tokens {
        ..1e3 => format!("{tokens}"),
        ..1e6 => format!("{}k", (tokens / 1e2).round() / 10.0),
        _ => format!("{}m", (tokens / 1e5).round() / 10.0),
    }
}

fn latest<T>(items: &VecDeque<T>, most: usize) -> vec_deque::Iter<'_, T> {
    items.range(items.len().saturating_sub(most)..)
}

impl<'a> Panel<'a> {
    fn new(app: &'a App, now: Instant) -> Self {
        Self { app, goal: app.summary.shown_goal(), now }
    }

    /// The heading, and the state's mark and word.
    fn titles(&self) -> (Span<'static>, Span<'static>) {
        let state = self.app.summary.state();
        let (mark, style) = theme::of_state(state);
        let heading = self.goal.map_or("No goal set", |goal| goal.phase.heading());
        (theme::title(heading, PLAIN.fg(Color::Reset)), theme::title(format!("{mark} {}", state.word()), style))
    }

    fn frame(&self) -> Block<'static> {
        let state = self.app.summary.state();
        let (heading, word) = self.titles();
        let frame = theme::frame(theme::of_state(state).1).title(heading);
        if state == State::Idle { frame } else { frame.title(Line::from(word).right_aligned()) }
    }

    fn elapsed(&self, goal: &GoalState) -> Spans {
        labelled("Elapsed", text::duration(text::seconds(goal.spent.seconds) + self.app.clock_ahead(self.now)))
    }

    fn evaluations(&self, goal: &GoalState) -> Spans {
        labelled("Evaluations", goal.iterations.max(self.app.summary.progress.evaluations))
    }

    fn tokens(&self, goal: &GoalState) -> Spans {
        labelled("Tokens", goal.tokens.max(self.app.summary.progress.tokens))
    }

    /// What the user should know before anything else.
    fn alerts(&self) -> Vec<Row> {
        let summary = &self.app.summary;
        let mut rows = Vec::new();
        let mut alert = |mark: &str, line: String, style| {
            rows.push(Row::led(span(format!("{mark} "), style), vec![span(text::brief(&line, 300), style)]));
        };
        if let Activity::Retrying { seconds, reason } = &summary.activity {
            let left = seconds - self.now.saturating_duration_since(self.app.activity_heard).as_secs_f64();
            alert("↻", format!("Retrying in {}: {reason}", text::duration(text::seconds(left.ceil()))), WARN);
        }
        if let Activity::Replaying { changed } = &summary.activity {
            alert("↺", switched(changed), WARN);
        }
        if summary.activity == Activity::Measuring {
            alert("↺", "Measuring; files may be switched meanwhile".into(), WARN);
        }
        if let Some(round) = summary.progress.rewound.filter(|_| self.goal.is_some()) {
            alert("↶", format!("Rewound to {}; not checked since", name_of_point(round)), WARN);
        }
        let Some(goal) = self.goal.filter(|goal| goal.phase.is_active()) else { return rows };
        if let Some(outcome) = summary.progress.outcome.as_ref().filter(|_| !summary.is_busy()) {
            let (mark, _, style) = theme::of_status(outcome.status);
            let why = Some(&outcome.reason).filter(|why| !why.is_empty() && **why != goal.reason);
            for line in why.into_iter().chain(&outcome.notes) {
                alert(mark, line.trim_start_matches("goal remains active, but ").to_owned(), style);
            }
        }
        if let Some(command) = &summary.progress.suggestion {
            alert("+", format!("{} makes this a check: {command}", self.app.keys.label(Action::AdoptCheck)), ACCENT);
        }
        if goal.is_stalled() {
            alert("!", format!("Going nowhere: no change in {} rounds", goal.same_rounds), WARN);
        }
        rows
    }

    fn budgets(&self, goal: &GoalState) -> Vec<Budget> {
        let terms = &goal.terms;
        let spent = goal.spent;
        let seconds = spent.seconds + self.app.clock_ahead(self.now).as_secs_f64();
        let in_short = |seconds| text::duration(text::seconds(seconds)).replace(" 00s", "").replace(" 00m", "");
        let budgets = [
            terms.tokens.map(|most| Budget {
                name: "tokens",
                share: spent.tokens as f64 / most as f64,
                size: short(most as f64),
            }),
            terms.seconds.map(|most| Budget { name: "time", share: seconds / most, size: in_short(most) }),
            terms.cost.map(|most| Budget {
                name: "cost",
                share: spent.cost.unwrap_or(0.0) / most,
                size: format!("${most:.2}"),
            }),
        ];
        budgets.into_iter().flatten().collect()
    }

    fn result_of(&self, command: &str) -> Option<&CheckResult> {
        self.app.summary.progress.checks.iter().find(|check| check.command == command)
    }

    fn tally_of(&self, command: &str) -> Option<&Tally> {
        self.app.summary.progress.trends.get(command)?.back()
    }

    /// A mark for each of the latest rounds, as many as fit. Empty before the first round.
    fn round_marks(&self, goal: &GoalState, width: usize) -> Spans {
        let rounds = &self.app.summary.progress.rounds;
        if rounds.is_empty() {
            return Vec::new();
        }
        let mut marks = vec![span("Rounds", DIM)];
        for round in latest(rounds, width.saturating_sub(9) / 2) {
            let (mark, _, style) = theme::of_round(round);
            marks.push(span(format!(" {mark}"), style));
        }
        if goal.phase == Phase::Working {
            marks.push(span(" ·", DIM));
        }
        marks
    }

    /// The score's heading and chart. It is empty for a goal with no number.
    fn chart(&self, goal: &GoalState, width: usize, height: usize) -> Vec<Row> {
        let scores = &self.app.summary.progress.scores;
        let Some(heading) = chart::heading(scores, &goal.terms).filter(|_| goal.terms.metric.is_some()) else {
            return Vec::new();
        };
        [heading]
            .into_iter()
            .chain(chart::rows(scores, &goal.terms, width, height))
            .chain([chart::legend(scores)])
            .collect()
    }

    /// How many of the todos, and of the tasks, are done.
    fn tallies(&self) -> [Option<Spans>; 2] {
        let summary = &self.app.summary;
        let tally = |label, stages: Vec<Stage>| {
            let done = stages.iter().filter(|stage| **stage == Stage::Completed).count();
            (!stages.is_empty()).then(|| labelled(label, format!("{done}/{}   ", stages.len())))
        };
        [
            tally("Todos", summary.todos.iter().map(|todo| todo.status).collect()),
            tally("Tasks", summary.tasks.values().map(|task| task.status).collect()),
        ]
    }
}
