//! What the dashboard's frames cost at 160x48, from state to the bytes for the terminal.

#[path = "../tests/it/support/mod.rs"]
mod support;
mod timing;

use std::time::{Duration, Instant};

use goalgate::{
    protocol::Event,
    tui::{App, Keymap, Place},
};
use ratatui::{Terminal, TerminalOptions, Viewport, backend::CrosstermBackend, layout::Rect};
use support::{Rig, Screen, json, say};
use timing::{median, show, time};

const PARAGRAPH: &str = "The **timeout** in `session.py` is compared in seconds, while the setting is in minutes, so every login \
    ends early and the test for it fails.\n\n```rust\nfn expired(age: u64) -> bool {\n    age > TIMEOUT * 60 // minutes\n}\n```\n\n- one\n- two\n\n";
const LINES_IN_A_PARAGRAPH: usize = 10;

struct Bench {
    app: App,
    terminal: Terminal<CrosstermBackend<std::io::Sink>>,
    width: u16,
}

impl Bench {
    fn with_lines(lines: usize) -> Self {
        let options = TerminalOptions { viewport: Viewport::Fixed(Rect::new(0, 0, 160, 48)) };
        let terminal = Terminal::with_options(CrosstermBackend::new(std::io::sink()), options).unwrap();
        let mut bench = Self {
            app: App::new(Place::default(), Keymap::new(&Default::default()).unwrap(), Instant::now()),
            terminal,
            width: 160,
        };
        bench.apply(json!({"type": "goal_status", "id": "g", "condition": "it works", "active": true, "met": false, "failed": false, "reason": "no", "iterations": 1, "duration": 1}));
        for _ in 0..lines / LINES_IN_A_PARAGRAPH {
            bench.apply(json!({"type": "assistant", "content": [{"type": "text", "text": PARAGRAPH}]}));
        }
        bench.draw();
        bench
    }

    fn apply(&mut self, event: serde_json::Value) {
        self.app.apply(&serde_json::from_value::<Event>(event).unwrap(), Instant::now());
    }

    fn draw(&mut self) {
        self.terminal.draw(|frame| self.app.draw(frame, Instant::now())).unwrap();
    }

    /// A new width, and every cell sent again.
    fn resize(&mut self) {
        self.width ^= 1;
        let options = TerminalOptions { viewport: Viewport::Fixed(Rect::new(0, 0, self.width, 48)) };
        self.terminal = Terminal::with_options(CrosstermBackend::new(std::io::sink()), options).unwrap();
        self.draw();
    }

    /// Deltas of 24 bytes, with a frame after every hundred.
    fn stream(&mut self, text: &str) {
        for (at, piece) in text.as_bytes().chunks(24).enumerate() {
            self.app.apply(&Event::TextDelta { text: String::from_utf8_lossy(piece).into() }, Instant::now());
            if at % 100 == 0 {
                self.draw();
            }
        }
    }
}

fn main() {
    for lines in [100, 100_000] {
        let mut bench = Bench::with_lines(lines);
        show(&format!("frame, {lines} lines behind it"), median(500, || bench.draw()));
        show(&format!("resize, {lines} lines behind it"), median(100, || bench.resize()));
    }
    for (shape, unit) in [("Markdown", PARAGRAPH), ("one line", "word ")] {
        for kilobytes in [250, 1000, 4000] {
            let (mut bench, text) = (Bench::with_lines(0), unit.repeat(kilobytes * 1000 / unit.len()));
            show(&format!("streaming {kilobytes} kB of {shape}"), time(|| bench.stream(&text)));
        }
    }
    real_terminal();
}

fn real_terminal() {
    let mut rig = Rig::new();
    rig.script([say(&PARAGRAPH.repeat(20_000_000 / PARAGRAPH.len()))], []);
    let mut screen = Screen::dashboard(&rig);
    let switches = |pid: u32| rig.sh(&format!("cat /proc/{pid}/task/*/status | grep ctxt_switches"));
    std::thread::sleep(Duration::from_secs(1));
    let before = switches(screen.pid());
    std::thread::sleep(Duration::from_secs(3));
    println!("woke in 3 idle seconds: {}", if switches(screen.pid()) == before { "never" } else { "yes" });

    screen.enter("go").see("timeout");
    let echo = median(15, || {
        let shown = screen.text().matches('Z').count();
        screen.press("Z");
        while screen.text().matches('Z').count() == shown {
            std::thread::sleep(Duration::from_micros(100));
        }
    });
    assert!(screen.text().contains("Esc pause"), "the stream ended too soon to measure against");
    show("key to echo while a reply streams", echo);
}
