//! The help, and what an empty transcript shows.

use goalgate::protocol::GOAL_OPTIONS;
use ratatui::{buffer::Buffer, layout::Rect};

use super::titled;
use crate::tui::{
    keys::{ACTIONS, Keymap},
    menu::commands,
    render::{self, Row, span},
    theme::{ACCENT, BOLD, DIM, PLAIN},
};

const FIXED_KEYS: [(&str, &str); 8] = [
    ("Enter", "send; on an empty input, resume"),
    ("Ctrl+C", "clear the draft, else interrupt; twice quits"),
    ("Ctrl+Z", "suspend"),
    ("↑ ↓", "earlier messages"),
    ("!command", "run it yourself, into the conversation"),
    ("@path", "attach a file or a picture"),
    ("Ctrl+U", "and readline's other keys edit the draft"),
    ("n p", "in a diff, the next or previous file"),
];

const HOW_IT_WORKS: &str = "The work goes on until a separate evaluator, backed by checks that goalgate runs itself, \
    finds the goal met. Or just ask for something.";

fn section<'a>(title: &str, width: usize, entries: impl IntoIterator<Item = (String, &'a str)>) -> Vec<Row> {
    let rows = entries
        .into_iter()
        .map(|(name, about)| Row::led(span(format!("{name:width$} "), ACCENT), vec![span(about, PLAIN)]));
    [Row::of(vec![span(title, BOLD)])].into_iter().chain(rows).chain([Row::blank()]).collect()
}

pub fn draw(keys: &Keymap, extensions: &[(String, String)], scroll: &mut usize, area: Rect, buffer: &mut Buffer) {
    let inside = titled("Help", area, buffer);
    let owned = |(name, about): (&str, &'static str)| (name.to_owned(), about);
    let bound = ACTIONS.map(|(action, .., about)| (keys.label(action), about));
    let key_rows = section("Keys", 10, FIXED_KEYS.map(owned).into_iter().chain(bound));
    let mut command_rows = section(
        "Commands",
        24,
        commands()
            .map(|(name, arguments, about)| (format!("{name} {arguments}"), about))
            .chain(extensions.iter().map(|(name, about)| (name.clone(), about.as_str()))),
    );
    command_rows.extend(section("Options, before a goal's condition", 24, GOAL_OPTIONS.map(owned)));
    let column = |rows: Vec<Row>, area: Rect| (render::layout(&rows, area.width.into()), area);
    let columns = if inside.width < 120 {
        vec![column(key_rows.into_iter().chain(command_rows).collect(), inside)]
    } else {
        let right = Rect { x: inside.x + 60, width: inside.width - 60, ..inside };
        vec![column(key_rows, Rect { width: 58, ..inside }), column(command_rows, right)]
    };
    let tallest = columns.iter().map(|(lines, _)| lines.len()).max().unwrap_or(0);
    *scroll = (*scroll).min(tallest.saturating_sub(usize::from(inside.height) + 1));
    for (lines, area) in &columns {
        render::draw(lines.iter().skip(*scroll), *area, buffer);
    }
}

pub fn welcome(area: Rect, buffer: &mut Buffer) {
    let example = |line: &str| Row::led(span("  ", PLAIN), vec![span("/goal ", ACCENT), span(line, PLAIN)]);
    let rows = [
        Row::blank(),
        Row::of(vec![span("Set a goal, and walk away.", BOLD)]),
        Row::blank(),
        example("`cargo test` exits 0"),
        example("--time 1h get the tests passing"),
        Row::blank(),
        Row::of(vec![span(HOW_IT_WORKS, DIM)]),
    ];
    render::draw_rows(&rows, area, buffer);
}
