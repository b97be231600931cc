//! `Allow? [y/N]`

use std::time::{Duration, Instant};

use goalgate::{protocol::Question, text};
use ratatui::{buffer::Buffer, layout::Rect, text::Line};

use super::{framed, scrolled, take_bottom};
use crate::tui::{
    app::App,
    asking::Stage,
    render::{self, Row, span},
    theme::{self, ACCENT, BOLD, DIM, NEEDS_YOU, PLAIN},
};

const WIDEST: u16 = 90;

/// Takes its room from the bottom of `space`, so that what led to the question stays in view above it.
pub fn draw(app: &mut App, space: &mut Rect, buffer: &mut Buffer, now: Instant) {
    let (Some(asking), area) = (&mut app.asking, *space) else { return };
    // Nobody may say yes to what they can't see.
    if area.height < 2 || area.width < 16 {
        asking.quiet_since = None;
        return;
    }
    asking.quiet_since.get_or_insert(now);
    let armed = asking.is_armed(&app.input, now);
    let question = &asking.question;
    let has_frame = area.height >= 4;
    let width = area.width.min(WIDEST);
    let border = if has_frame { 2 } else { 0 };
    let room = usize::from(width) - 2 * border;

    let (subject, closing) = words(question, asking.stage, armed);
    let mut closing = render::layout(&closing, room);
    closing.drain(..closing.len().saturating_sub((usize::from(area.height) - border).div_ceil(2)));
    asking.laid_out.take_if(|(made_for, _)| *made_for != (room, asking.stage));
    let lay_out = || ((room, asking.stage), render::layout(&render::plain(&text::revealed(subject), ACCENT), room));
    let subject = &asking.laid_out.get_or_insert_with(lay_out).1;

    let height = (subject.len() + closing.len() + border).min(area.height.into());
    let area = Rect { x: area.x + (area.width - width) / 2, width, ..take_bottom(space, height as u16) };
    let shown = height - closing.len() - border;

    let mut frame = theme::frame(NEEDS_YOU).title(theme::title("Permission", NEEDS_YOU));
    if let Some(timeout) = question.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        let left = timeout.saturating_sub(now.saturating_duration_since(asking.asked));
        frame = frame.title(Line::from(format!(" denied in {} ", text::duration(left))).right_aligned());
    }
    let frame = scrolled(frame, "↑↓", &mut asking.scroll, shown, subject.len());
    let mut inside = if has_frame { framed(frame, area, buffer) } else { area };
    render::draw(&closing, take_bottom(&mut inside, closing.len() as u16), buffer);
    render::draw(&subject[asking.scroll..], inside, buffer);
}

/// What is asked about, and the rows that go under it.
fn words(question: &Question, stage: Stage, is_armed: bool) -> (&str, [Row; 3]) {
    let (subject, why, prompt) = match stage {
        Stage::Asking => (&question.subject, format!("Asking because {}.", question.why), "Allow? [y/N]"),
        Stage::WritingNote => (&question.subject, String::new(), "Type a note for the worker below."),
        Stage::ConfirmingRule => {
            let rule = question.rule.as_ref().unwrap_or(&question.subject);
            (rule, "This rule would hold until you quit.".into(), "Add it? [y/N]")
        }
    };
    let readiness = match stage {
        Stage::WritingNote => span("", DIM),
        _ if is_armed => span("   ● ready", NEEDS_YOU),
        _ => span("   ○ waiting for a pause in typing", DIM),
    };
    let prompt = span(prompt, if is_armed { BOLD } else { DIM });
    (subject, [Row::blank(), Row::of(vec![span(why, PLAIN)]), Row::cut(vec![prompt, readiness])])
}
