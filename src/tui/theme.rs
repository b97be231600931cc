//! Styles, all from the terminal's own palette so that light and dark both work. None carries meaning alone.

use std::fmt::Display;

use goalgate::{
    goal::{Fate, Round},
    protocol::{Stage, Status},
};
use ratatui::{
    style::{Color, Modifier, Style},
    text::Span,
    widgets::{Block, BorderType, Padding},
};

use crate::view::State;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const SELECTED: Style = Style::new().add_modifier(Modifier::REVERSED);
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const BAD: Style = Style::new().fg(Color::Red);
pub const WARN: Style = Style::new().fg(Color::Yellow);
pub const NEEDS_YOU: Style = Style::new().fg(Color::Magenta);

pub fn frame(border: Style) -> Block<'static> {
    Block::bordered().border_type(BorderType::Rounded).border_style(border).padding(Padding::horizontal(1))
}

/// A title on a frame, which mustn't inherit a dim border.
pub fn title(text: impl Display, style: Style) -> Span<'static> {
    Span::styled(format!(" {text} "), style.bold().not_dim())
}

pub fn tick(passed: bool) -> Span<'static> {
    if passed { Span::styled("✓ ", GOOD) } else { Span::styled("✗ ", BAD) }
}

pub fn of_stage(stage: Stage) -> Span<'static> {
    match stage {
        Stage::Pending => Span::styled("○ ", DIM),
        Stage::InProgress => Span::styled("◐ ", ACCENT),
        Stage::Completed => tick(true),
    }
}

pub fn of_state(state: State) -> (&'static str, Style) {
    match state {
        State::Replaying | State::Measuring => ("↺", WARN),
        State::Working | State::TakingBaseline | State::Checking | State::Evaluating => ("●", ACCENT),
        State::WaitingForJob => ("◐", ACCENT),
        State::WaitingForYou => ("▲", NEEDS_YOU),
        State::Retrying => ("↻", WARN),
        State::Paused | State::AtLimit => ("■", WARN),
        State::Error | State::Failed => ("✗", BAD),
        State::Achieved => ("✓", GOOD),
        State::Idle => ("○", DIM),
    }
}

/// A mark, a word and a style.
pub fn of_status(status: Status) -> (&'static str, &'static str, Style) {
    match status {
        Status::Achieved => ("✓", "achieved", GOOD),
        Status::Allow => ("✓", "done", GOOD),
        Status::Block => ("✗", "blocked", WARN),
        Status::Failed => ("✗", "failed", BAD),
        Status::Limit | Status::MaxTurns => ("■", "at a limit", WARN),
        Status::Paused => ("▲", "needs you", NEEDS_YOU),
        Status::Interrupted => ("■", "interrupted", WARN),
        Status::Error | Status::Refused => ("!", "error", BAD),
    }
}

pub fn of_fate(fate: Fate) -> (&'static str, &'static str, Style) {
    match fate {
        Fate::Kept => ("●", "kept", GOOD),
        Fate::Rejected => ("×", "rejected", WARN),
    }
}

pub fn of_round(round: &Round) -> (&'static str, &'static str, Style) {
    round.fate.filter(|_| round.status == Status::Block).map_or(of_status(round.status), of_fate)
}
