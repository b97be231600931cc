//! What a goal will be held to.

use goalgate::{
    goal::{CheckResult, Direction, GoalState, Metric},
    text,
};

use super::tool::{FOLDED_OUTPUT, Fold, output_rows};
use crate::tui::{
    render::{self, Row, span},
    theme::{ACCENT, BAD, DIM, GOOD, PLAIN, WARN},
};

const NO_CHECK: &str = "None, so the ending will rest on the evaluator. /goal edit --check 'CMD' adds one.";

pub struct Card {
    pub goal: GoalState,
    pub baseline: Vec<CheckResult>,
}

impl Card {
    pub fn rows(&self, fold: Fold) -> Vec<Row> {
        let terms = &self.goal.terms;
        let entry = |label: &str, spans| Row::led(span(format!("{label:10}"), DIM), spans);
        let mut body = Vec::new();
        for check in &terms.checks {
            body.push(entry(
                "check",
                vec![span(text::brief(check, 300), PLAIN), span(format!("  {}", self.origin_of(check)), DIM)],
            ));
            for before in self.baseline.iter().filter(|before| before.command == *check) {
                let remark = match (before.passed(), self.goal.edits) {
                    (false, _) => "",
                    (true, 0) => "  it passes already",
                    (true, _) => "  before the work began",
                };
                body.push(entry(
                    "baseline",
                    vec![span(before.summary(), if before.passed() { GOOD } else { BAD }), span(remark, WARN)],
                ));
                if fold == Fold::Open {
                    body.extend(output_rows(&before.output, fold, FOLDED_OUTPUT));
                }
            }
        }
        if let Some(Metric { command, direction }) = &terms.metric {
            let label = if *direction == Direction::Minimize { "minimize" } else { "maximize" };
            let timed = if terms.timed { "  its wall time" } else { "" };
            let target = terms.target.map_or(String::new(), |target| format!("  to {target}"));
            body.push(entry(
                label,
                vec![span(text::brief(command, 300), PLAIN), span(format!("{timed}{target}"), DIM)],
            ));
        }
        if terms.checks.is_empty() {
            body.push(entry("check", vec![span(NO_CHECK, WARN)]));
        }
        if !terms.protect.is_empty() {
            body.push(entry("protected", vec![span(terms.protect.join(" "), PLAIN)]));
        }
        let cap = self.goal.block_cap as usize;
        let cap = match terms.metric {
            Some(_) => format!("{} in a row with no gain", text::count(cap, "round")),
            None => format!("sent back {} in a row at most", text::count(cap, "time")),
        };
        let budgets = [terms.budgets_in_words(), vec![cap]].concat();
        body.push(entry("budgets", vec![span(budgets.join(", "), PLAIN)]));
        let heading = if self.goal.edits == 0 { "◆ Held to" } else { "◆ Now held to" };
        [Row::blank(), Row::of(vec![span(heading, ACCENT.bold())])]
            .into_iter()
            .chain(render::indented(body, &span("┃ ", ACCENT)))
            .collect()
    }

    fn origin_of(&self, check: &String) -> &'static str {
        if self.goal.terms.found.contains(check) {
            "found for it"
        } else if self.goal.condition.contains(check.rsplit("&& ").next().unwrap_or(check)) {
            "from the condition"
        } else {
            "given by you"
        }
    }
}
