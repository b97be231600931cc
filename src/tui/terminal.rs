//! Takes the terminal, and gives it back on every exit, panic and suspension.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io::{self, Write},
    mem, panic,
    rc::Rc,
    sync::{
        Once,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use crossterm::{
    clipboard::CopyToClipboard,
    event::{self, Event as Input, EventStream, KeyCode, KeyEvent, KeyModifiers},
    terminal::{disable_raw_mode, enable_raw_mode},
};
use futures_util::StreamExt;
use goalgate::text;
use ratatui::{Frame, backend::CrosstermBackend, style::Color};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Signal, getpid, kill_current_process_group, kill_process},
};
use tokio::signal::unix::{self, SignalKind, signal};

use super::burst;

/// Saved title, alternate screen, bracketed paste, and unambiguous keys where the terminal knows them.
const ENTER: &str = "\x1b[22;0t\x1b[?1049h\x1b[2J\x1b[?2004h\x1b[>1u";
const LEAVE: &str = "\x1b[?2026l\x1b[<u\x1b[?2004l\x1b[0m\x1b[?1049l\x1b[?25h\x1b[23;0t";
/// Buttons and the wheel only. crossterm would ask for every movement too, and each would wake us.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

fn send(bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref())?;
    stdout.flush()
}

fn give_back() {
    if IS_TAKEN.swap(false, SeqCst) {
        let _ = send(format!("{MOUSE_OFF}{LEAVE}"));
        let _ = disable_raw_mode();
    }
}

/// If SIGHUP is ignored nothing else would tell us, and crossterm would read the dead terminal for ever.
fn stop_when_terminal_closes() {
    let stdin = io::stdin();
    let mut watched = [PollFd::new(&stdin, PollFlags::empty())];
    if rustix::io::retry_on_intr(|| poll(&mut watched, None)).is_ok() && watched[0].revents().contains(PollFlags::HUP) {
        let _ = kill_process(getpid(), Signal::TERM);
    }
}

/// Runs `other` with Ctrl+Z stopping us as it does any program.
async fn stoppable<T>(other: impl Future<Output = T>) -> T {
    // SAFETY: zeroes are the default action, and the one put back is the one that was read.
    let swap = |action: libc::sigaction| unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(libc::SIGTSTP, &action, &mut old);
        old
    };
    // SAFETY: as above.
    let ours = swap(unsafe { mem::zeroed() });
    let result = other.await;
    swap(ours);
    result
}

/// Collects a frame, so that it reaches the terminal in one write.
#[derive(Clone, Default)]
struct Pending(Rc<RefCell<Vec<u8>>>);

impl Write for Pending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<Pending>>,
    pending: Pending,
    /// `None` while another program has the terminal, or it would steal that program's keys.
    input: Option<EventStream>,
    /// The rest of the last burst of input.
    unread: VecDeque<Input>,
    title: String,
    stops: unix::Signal,
    colours: bool,
}

impl Terminal {
    pub fn take() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            std::thread::spawn(stop_when_terminal_closes);
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
                // Another thread may still be drawing, on a terminal that is no longer ours.
                std::process::exit(1);
            }));
        });
        let pending = Pending::default();
        let screen = ratatui::Terminal::new(CrosstermBackend::new(pending.clone()))?;
        let colours = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut terminal = Self {
            screen,
            pending,
            input: None,
            unread: VecDeque::new(),
            title: String::new(),
            stops: signal(SignalKind::from_raw(libc::SIGTSTP))?,
            colours,
        };
        terminal.retake()?;
        Ok(terminal)
    }

    fn retake(&mut self) -> io::Result<()> {
        enable_raw_mode()?;
        IS_TAKEN.store(true, SeqCst);
        // Both buffers are blank afterwards, like the screen.
        self.screen.swap_buffers();
        self.input = Some(EventStream::new());
        self.title = String::new();
        send(format!("{ENTER}{MOUSE_ON}"))
    }

    /// Lets `other` have the terminal.
    pub async fn lend<T>(&mut self, other: impl Future<Output = T>) -> io::Result<T> {
        self.input = None;
        give_back();
        let result = stoppable(other).await;
        self.retake().map(|()| result)
    }

    pub async fn suspend(&mut self) -> io::Result<()> {
        let stop = async { kill_current_process_group(Signal::TSTP) };
        Ok(self.lend(stop).await??)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.pending.write_all(b"\x1b[?2026h")?;
        self.screen.draw(|frame| {
            draw(frame);
            if !self.colours {
                for cell in &mut frame.buffer_mut().content {
                    cell.set_fg(Color::Reset).set_bg(Color::Reset);
                }
            }
        })?;
        self.pending.write_all(b"\x1b[?2026l")?;
        send(self.pending.0.take())
    }

    /// The next key, paste or resize. A stop signal from outside reads as Ctrl+Z.
    pub async fn input(&mut self) -> io::Result<Input> {
        loop {
            if let Some(input) = self.ready_input() {
                return Ok(input);
            }
            let stream = self.input.get_or_insert_with(EventStream::new);
            let first = tokio::select! {
                input = stream.next() => input.ok_or(io::ErrorKind::UnexpectedEof)??,
                _ = self.stops.recv() => Input::Key(KeyEvent::new(KeyCode::Char('z'), KeyModifiers::CONTROL)),
            };
            self.unread = burst::gather(first, |wait| if event::poll(wait).ok()? { event::read().ok() } else { None });
        }
    }

    /// Input that has already arrived.
    pub fn ready_input(&mut self) -> Option<Input> {
        self.unread.pop_front()
    }

    /// It goes out with the next frame.
    pub fn set_title(&mut self, title: String) -> io::Result<()> {
        if title != self.title {
            write!(self.pending, "\x1b]2;{}\x1b\\", inert(&title))?;
            self.title = title;
        }
        Ok(())
    }

    pub fn capture_mouse(&mut self, on: bool) -> io::Result<()> {
        send(if on { MOUSE_ON } else { MOUSE_OFF })
    }

    /// A desktop notification where the terminal is known to show one, and the bell elsewhere.
    pub fn notify(&mut self, message: &str) -> io::Result<()> {
        let is = |variable, names: &[&str]| std::env::var(variable).is_ok_and(|value| names.contains(&value.as_str()));
        let shows_them =
            is("TERM_PROGRAM", &["iTerm.app", "WezTerm", "ghostty"]) || is("TERM", &["xterm-kitty", "foot"]);
        send(if shows_them { format!("\x1b]9;{}\x1b\\", inert(message)) } else { "\x07".into() })
    }

    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        crossterm::execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text::printable(text).as_bytes()))
    }
}

fn inert(text: &str) -> String {
    text::one_line(&text::printable(text))
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}
