//! One run without the dashboard: progress on stderr, or JSON events on stdout.

mod closing;
mod progress;

use std::{
    io::{self, Write},
    mem,
    os::fd::AsFd,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub use closing::Closing;
use goalgate::{
    protocol::{Answer, Command, Event, Question},
    text,
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, retry_on_intr},
};
use tokio::sync::mpsc;

use crate::{
    signals::{self, Signals},
    view::Shown,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Text,
    Json,
}

/// Prints a line in which no escape code survives. A closed pipe is no reason to fail.
pub fn say(to: impl AsFd, line: &str) {
    let _ = write_unless_stopped(to, format!("{}\n", text::printable(line)).as_bytes());
}

pub fn print_json(event: &Event) -> io::Result<()> {
    let mut line = serde_json::to_vec(event)?;
    line.push(b'\n');
    write_unless_stopped(io::stdout(), &line)
}

/// A reader that has stalled, as `less` does, must not keep a signal from ending goalgate.
fn write_unless_stopped(to: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
    while !bytes.is_empty() {
        let patience = Timespec { tv_sec: 0, tv_nsec: if HAS_GIVEN_UP.load(Relaxed) { 0 } else { 500_000_000 } };
        match poll(&mut [PollFd::new(&to, PollFlags::OUT)], Some(&patience)) {
            Ok(0) if signals::is_stopping() => {
                HAS_GIVEN_UP.store(true, Relaxed);
                return Err(io::ErrorKind::TimedOut.into());
            }
            Ok(0) | Err(Errno::INTR) => {}
            // A pipe that is ready takes this much without waiting.
            _ => bytes = &bytes[retry_on_intr(|| rustix::io::write(&to, &bytes[..bytes.len().min(libc::PIPE_BUF)]))?..],
        }
    }
    Ok(())
}

/// Prints each event but the result, which is [`Closing`]'s.
pub struct Printer {
    style: Style,
    progress: progress::ProgressLines,
}

impl Printer {
    pub fn new(style: Style) -> Self {
        Self { style, progress: progress::ProgressLines::default() }
    }

    /// Returns whether anyone is still reading.
    pub fn print(&mut self, event: &Event) -> bool {
        match (self.style, event) {
            (_, Event::Result(_)) => {}
            (Style::Json, event) => return print_json(event).is_ok(),
            (Style::Text, event) => self.progress.lines(event).iter().for_each(|line| say(io::stderr(), line)),
        }
        true
    }
}

/// What was typed before a question is no answer to it.
pub fn discard_typeahead() {
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}

pub fn is_yes(line: &str) -> bool {
    matches!(line.trim().to_lowercase().as_str(), "y" | "yes")
}

/// Follows the session until its first result.
pub async fn run(
    Shown { session, greeting, .. }: &mut Shown,
    style: Style,
    closing: &mut Closing,
    signals: &mut Signals,
) {
    let mut printer = Printer::new(style);
    let mut prompter = Prompter::default();
    if let Some(greeting) = greeting {
        say(io::stderr(), greeting);
    }
    loop {
        let command = tokio::select! {
            event = session.next_event() => {
                let Some(event) = event else { return };
                closing.apply(&event);
                if matches!(event, Event::Result(_)) {
                    return;
                }
                let is_heard = printer.print(&event);
                prompter.show(closing.question());
                if is_heard {
                    continue;
                }
                Command::Quit
            }
            answer = prompter.answer() => answer,
            () = signals.stop() => Command::Quit,
        };
        let _ = session.send(command);
    }
}

/// Asks on the terminal. The session asks only if there is one.
#[derive(Default)]
struct Prompter {
    asking: Option<u64>,
    lines: Option<mpsc::Receiver<String>>,
}

impl Prompter {
    fn show(&mut self, question: Option<&Question>) {
        let id = question.map(|question| question.id);
        if mem::replace(&mut self.asking, id) == id {
            return;
        }
        let Some(question) = question else { return };
        discard_typeahead();
        let lines = self.lines.get_or_insert_with(|| {
            let (sender, receiver) = mpsc::channel(64);
            std::thread::spawn(move || {
                io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
            });
            receiver
        });
        while lines.try_recv().is_ok() {}
        say(io::stderr(), &format!("\n{}\nAsking because {}.", text::revealed(&question.subject), question.why));
        let _ = write!(io::stderr(), "\x07Allow? [y/N] ");
    }

    async fn answer(&mut self) -> Command {
        let (Some(id), Some(lines)) = (self.asking, &mut self.lines) else { return std::future::pending().await };
        let allowed = lines.recv().await.is_some_and(|line| is_yes(&line));
        // At the end of the input, every question is refused at once; one refusal is enough.
        self.lines.take_if(|lines| lines.is_closed());
        Command::Answer { id, answer: if allowed { Answer::Yes } else { Answer::No(String::new()) } }
    }
}
