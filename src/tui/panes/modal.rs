//! `Allow? [y/N]`

use std::time::{Duration, Instant};

use ratatui::{buffer::Buffer, layout::Rect, text::Line};

use super::{clear, framed, take_bottom};
use crate::{
    text,
    tui::{
        app::App,
        asking::Stage,
        render::{self, Row, span},
        theme::{self, ACCENT, BOLD, DIM, NEEDS_YOU, PLAIN},
    },
};

const WIDEST: u16 = 90;

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer, now: Instant) {
    let Some(asking) = &mut app.asking else { return };
    asking.quiet_since.get_or_insert(now);
    let (armed, question) = (asking.is_armed(&app.input, now), &asking.question);
    let width = area.width.min(WIDEST);
    let room = usize::from(width.saturating_sub(4));

    let prompt = match asking.stage {
        Stage::WritingNote => "Type a note for the worker below.".to_owned(),
        Stage::ConfirmingRule => {
            format!("Allow {} for this session? [y/N]", text::revealed(question.rule.as_deref().unwrap_or_default()))
        }
        Stage::Asking => "Allow? [y/N]".to_owned(),
    };
    let readiness = match (asking.stage, armed) {
        (Stage::WritingNote, _) => span("", DIM),
        (_, true) => span("   ● ready", NEEDS_YOU),
        (_, false) => span("   ○ waiting for a pause in typing", DIM),
    };
    let closing = [
        Row::blank(),
        Row::of(vec![span(format!("Asking because {}.", question.why), PLAIN)]),
        Row::of(vec![span(prompt, if armed { BOLD } else { DIM }), readiness]),
    ];
    let closing = render::layout(&closing, room);
    if asking.laid_out.as_ref().is_none_or(|(width, _)| *width != room) {
        asking.laid_out =
            Some((room, render::layout(&render::plain(&text::revealed(&question.subject), ACCENT), room)));
    }
    let subject = asking.laid_out.as_ref().map_or(&[][..], |(_, lines)| lines);

    let height = (subject.len() + closing.len() + 2).min(area.height.into()) as u16;
    let area = Rect { x: area.x + (area.width - width) / 2, y: area.bottom() - height, width, height };
    let shown = usize::from(height).saturating_sub(closing.len() + 2);
    asking.scroll = asking.scroll.min(subject.len().saturating_sub(shown));

    let mut frame = theme::frame(NEEDS_YOU).title(theme::title("Permission", NEEDS_YOU));
    if let Some(timeout) = question.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        let left = timeout.saturating_sub(now.saturating_duration_since(asking.asked));
        frame = frame.title(Line::from(format!(" denied in {} ", text::duration(left))).right_aligned());
    }
    if shown < subject.len() {
        frame = frame.title_bottom(
            Line::from(format!(" ↑↓ lines {}–{} of {} ", asking.scroll + 1, asking.scroll + shown, subject.len()))
                .right_aligned(),
        );
    }
    clear(area, buffer);
    let mut inside = if height > 3 { framed(frame, area, buffer) } else { area };
    let bottom = take_bottom(&mut inside, closing.len() as u16);
    render::draw(&closing[closing.len() - usize::from(bottom.height)..], bottom, buffer);
    render::draw(&subject[asking.scroll..], inside, buffer);
}
