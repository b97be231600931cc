//! The header, and the footer with the keys that work now.

use std::time::Instant;

use goalgate::{exec::SandboxState, goal::Phase, protocol::Command, text};
use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
};

use super::take_right;
use crate::tui::{
    app::{App, RoundsView, View},
    asking::{Asking, Stage},
    keys::Action,
    render::{self, Row, Spans, span},
    theme::{ACCENT, BOLD, DIM, PLAIN, WARN},
};

pub fn header(app: &App, area: Rect, buffer: &mut Buffer) {
    let place = &app.place;
    let mut area = area.inner(Margin::new(1, 0));
    let sandbox = match place.sandbox {
        Some(SandboxState::On) => span("sandboxed", DIM),
        Some(SandboxState::Off) => span("sandbox off", WARN),
        Some(SandboxState::Unavailable) => span("no sandbox here", WARN),
        None => span("its own sandbox, if any", WARN),
    };
    let effort = place.effort.as_ref().map_or(String::new(), |effort| format!(" ({effort})"));
    let mut right = vec![span(format!("{}{effort} · ", place.model), DIM), sandbox];
    if let Some((used, window)) = app.summary.context {
        right.push(span(format!(" · context {}%", used * 100 / window.max(1)), DIM));
    }
    if render::width_of(&right) + 16 > area.width.into() {
        right.remove(0);
    }
    let right_width = render::width_of(&right).min(area.width.into()) as u16;
    Row::cut(right).draw(take_right(&mut area, right_width), buffer);

    let name = span("goalgate  ", ACCENT.bold());
    let branch = span(format!("  {}", place.branch.as_deref().unwrap_or_default()), DIM);
    let room = usize::from(area.width).saturating_sub(name.width() + branch.width() + 3).max(8);
    let folder = span(text::shorten_path(&place.folder, room), PLAIN);
    take_right(&mut area, 1);
    Row::cut(vec![name, folder, branch]).draw(area, buffer);
}

/// Keys and what they do, as many as fit. The last always stays.
pub fn hints(keys: &[(impl AsRef<str>, &str)], area: Rect, buffer: &mut Buffer) {
    let area = area.inner(Margin::new(2, 0));
    let mut pairs: Vec<Spans> =
        keys.iter().map(|(key, does)| vec![span(key.as_ref(), BOLD), span(format!(" {does}   "), DIM)]).collect();
    while pairs.len() > 1 && render::width_of(&pairs.concat()) > usize::from(area.width) + 3 {
        pairs.remove(pairs.len() - 2);
    }
    render::draw(&[pairs.concat().into()], area, buffer);
}

pub fn footer(app: &App, area: Rect, buffer: &mut Buffer, now: Instant) {
    if let Some((line, _)) = app.flash.as_ref().filter(|(_, until)| now < *until) {
        return Row::cut(vec![span(format!("  {line}"), ACCENT)]).draw(area, buffer);
    }
    if let Some(asking) = &app.asking {
        return hints(modal_keys(asking, asking.is_armed(&app.input, now)), area, buffer);
    }
    let keys: &[_] = match app.view {
        View::Help { .. } => &[("↑↓", "scroll"), ("Esc", "close")],
        View::Search { .. } => &[("Enter", "older"), ("↓", "newer"), ("Esc", "close")],
        View::Rounds(RoundsView { selected: None, .. }) => &[("↑↓", "file"), ("PgUp PgDn", "scroll"), ("Esc", "close")],
        View::Rounds(_) if app.summary.awaits_review() => &[
            ("a", "accept the change"),
            ("n p", "file"),
            ("↑↓", "round"),
            ("PgUp PgDn", "scroll"),
            ("r", "rewind to it"),
            ("Esc", "close"),
        ],
        View::Rounds(_) => {
            &[("↑↓", "round"), ("n p", "file"), ("PgUp PgDn", "scroll"), ("r", "rewind to it"), ("Esc", "close")]
        }
        View::Team(_) if app.selected_plan().is_some() => {
            &[("a", "approve the plan"), ("r", "reject it"), ("↑↓", "choose"), ("Esc", "close")]
        }
        View::Team(_) => &[("↑↓", "choose"), ("PgUp PgDn", "scroll"), ("Esc", "close")],
        View::Main if app.menu.is_open() => &[("↑↓", "choose"), ("Tab", "complete"), ("Esc", "close")],
        View::Main => return hints(&main_keys(app), area, buffer),
    };
    hints(keys, area, buffer);
}

fn modal_keys(asking: &Asking, is_armed: bool) -> &'static [(&'static str, &'static str)] {
    match asking.stage {
        Stage::WritingNote => &[("Enter", "refuse with this note"), ("Esc", "back")],
        _ if !is_armed => &[("Keys", "go to your draft until you pause")],
        Stage::ConfirmingRule => &[("y", "add the rule"), ("n", "refuse"), ("Esc", "back")],
        Stage::Asking if asking.question.rule.is_some() => {
            &[("y", "allow"), ("n", "refuse"), ("a", "allow for the session"), ("Tab", "refuse with a note")]
        }
        Stage::Asking => &[("y", "allow"), ("n", "refuse"), ("Tab", "refuse with a note")],
    }
}

fn main_keys(app: &App) -> Vec<(String, &'static str)> {
    let phase = app.summary.goal.as_ref().map(|goal| goal.phase);
    let bound = |when: bool, action, does| when.then(|| (app.keys.label(action), does));
    let enter = match app.resumption() {
        _ if !app.input.is_empty() => Some("send"),
        Some(Command::SkipBaseline) => Some("skip the baseline"),
        command => command.map(|_| "resume"),
    };
    let reviews = app.summary.awaits_review();
    let keys = [
        bound(!app.transcript.is_following(), Action::Bottom, "back to the end"),
        bound(!app.captures_mouse, Action::Mouse, "take the mouse back"),
        bound(reviews, Action::Rounds, "review the change"),
        bound(app.summary.progress.suggestion.is_some(), Action::AdoptCheck, "make it a check"),
        enter.map(|does| ("Enter".to_owned(), does)),
        bound(app.summary.is_busy(), Action::Pause, "pause"),
        bound(phase.is_some_and(Phase::is_active), Action::ClearGoal, "clear goal"),
        bound(phase == Some(Phase::Cleared), Action::ClearGoal, "set it again"),
        bound(!(app.helpers.is_empty() && app.summary.tasks.is_empty()), Action::Team, "team"),
        bound(!app.transcript.is_empty(), Action::Details, "details"),
        bound(phase.is_some() && !reviews, Action::Rounds, "rounds"),
        (!app.summary.is_busy() && app.input.is_empty()).then(|| ("q Enter".to_owned(), "quit")),
        bound(true, Action::Help, "help"),
    ];
    keys.into_iter().flatten().collect()
}
