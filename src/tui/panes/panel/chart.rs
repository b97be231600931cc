//! The score by round, for a goal with a number.

use goalgate::goal::{Attempt, Direction, Fate, Scores, Terms, figure};

use crate::tui::{
    render::{Row, span},
    theme::{self, ACCENT, BOLD, DIM, GOOD, PLAIN, WARN},
};

/// With few rounds, each takes this many columns.
const WIDEST_STEP: usize = 10;

pub fn heading(scores: &Scores, terms: &Terms) -> Option<Row> {
    let target = scores.target(terms).map(|target| span(format!("target {}", figure(target)), ACCENT));
    Some(Row::split(vec![span("Score ", DIM), span(scores.progress()?, BOLD)], target))
}

pub fn legend(scores: &Scores) -> Row {
    let entry = |fate| {
        let (mark, word, style) = theme::of_fate(fate);
        let count = scores.attempts().iter().skip(1).filter(|attempt| attempt.fate == fate).count();
        [span(mark, style), span(format!(" {count} {word}  "), DIM)]
    };
    Row::cut([entry(Fate::Kept), entry(Fate::Rejected), [span("─", GOOD), span(" best", DIM)]].concat())
}

/// The scale reaches from the baseline to the best and the target. A score far worse than those sits at its edge.
pub fn rows(scores: &Scores, terms: &Terms, width: usize, height: usize) -> Vec<Row> {
    let Some((baseline, best)) = scores.baseline().zip(scores.best().and_then(|best| best.score)) else {
        return Vec::new();
    };
    let (attempts, target) = (scores.attempts(), scores.target(terms));
    let bounds = |(low, high): (f64, f64), score: f64| (low.min(score), high.max(score));
    let (low, high) = [best].into_iter().chain(target).fold((baseline, baseline), bounds);
    let reach = if high > low { (high - low) / 3.0 } else { f64::INFINITY };
    let all = attempts.iter().filter_map(|attempt| attempt.score);
    let (low, high) = all.map(|score| score.clamp(low - reach, high + reach)).fold((low, high), bounds);
    let direction = terms.metric.as_ref().map_or(Direction::Minimize, |metric| metric.direction);
    let is_minimized = direction == Direction::Minimize;
    // A target that isn't met has the outermost row to itself, so that no score seems to touch it.
    let unmet = target.filter(|target| direction.prefers(*target, best));
    let row_of = |score: f64| {
        let row = (((high - score) / (high - low) * (height - 1) as f64).round() as usize).min(height - 1);
        match unmet.filter(|target| direction.prefers(*target, score)) {
            Some(_) if is_minimized => row.min(height - 2),
            Some(_) => row.max(1),
            None => row,
        }
    };
    let worst = if is_minimized { 0 } else { height - 1 };

    let mut labels = vec![span("", DIM); height];
    for (score, style) in [(target, ACCENT), (Some(baseline), DIM), (Some(best), PLAIN)] {
        if let Some(score) = score {
            labels[row_of(score)] = span(figure(score), style);
        }
    }
    let margin = labels.iter().map(|label| label.width()).max().unwrap_or(0);
    let columns = width.saturating_sub(margin + 2).max(1);
    let last = (columns - 1).min((attempts.len() - 1) * WIDEST_STEP);
    let column_of = |at: usize| at * last / (attempts.len() - 1).max(1);

    let mut grid = vec![vec![span(" ", PLAIN); columns]; height];
    grid[row_of(baseline)].fill(span("·", DIM));
    if let Some(target) = target {
        grid[row_of(target)].fill(span("╌", ACCENT));
    }
    let with_fate =
        |fate| attempts.iter().enumerate().filter(move |(_, attempt): &(usize, &Attempt)| attempt.fate == fate);
    let places =
        |fate| with_fate(fate).map(|(at, it)| (column_of(at), it.score.map_or(worst, row_of))).collect::<Vec<_>>();
    for (column, row) in places(Fate::Rejected) {
        grid[row][column] = span(theme::of_fate(Fate::Rejected).0, WARN);
    }
    // Where many rounds share a column, the best is drawn over the rest.
    let (kept, is_crowded) = (places(Fate::Kept), attempts.len() > columns);
    for (at, &(from, row)) in kept.iter().enumerate() {
        let stretch = &mut grid[row][from..=kept.get(at + 1).map_or(last, |(next, _)| *next)];
        for cell in stretch.iter_mut().filter(|cell| is_crowded || cell.style != WARN) {
            *cell = span("─", GOOD);
        }
    }
    for (at, &(column, row)) in kept.iter().enumerate() {
        grid[row][column] = if at == 0 { span("○", PLAIN) } else { span(theme::of_fate(Fate::Kept).0, GOOD) };
    }
    let line = |(label, cells): (&ratatui::text::Span<'_>, Vec<_>)| {
        let axis = span(if label.content.is_empty() { " │" } else { " ┤" }, DIM);
        Row::cut([vec![span(format!("{:>margin$}", label.content), label.style), axis], cells].concat())
    };
    labels.iter().zip(grid).map(line).collect()
}
