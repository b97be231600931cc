//! Every session on this machine, live.

use std::{collections::HashMap, io, mem, path::PathBuf, thread, time::Duration};

use crossterm::event::{Event as Input, KeyCode, MouseEventKind};
use goalgate::{config::Dirs, session::SessionDir, text};
use ratatui::{Frame, layout::Margin};
use rayon::prelude::*;
use tokio::sync::mpsc;

use super::{
    keys::is_ctrl,
    panes::{framed, hints, in_view, take_bottom, take_top},
    render::{self, Row, span},
    terminal::Terminal,
    theme::{self, ACCENT, BOLD, DIM, PLAIN, WARN},
};
use crate::{
    signals::Signals,
    view::{State, StoredView},
};

const REFRESH: Duration = Duration::from_secs(1);
const FIRST_LOOK: usize = 16;
const ROWS_EACH: usize = 3;
/// As many sessions as fit in 24 rows.
const PAGE: isize = 7;

/// A session that the user chose to open.
pub struct Picked {
    pub id: String,
    pub folder: PathBuf,
}

pub struct Entry {
    pub id: String,
    pub folder: PathBuf,
    pub place: String,
    pub state: State,
    pub is_open: bool,
    pub title: String,
    pub reason: String,
    pub spend: String,
    pub age: Duration,
}

impl Entry {
    fn of(session: &SessionDir, view: &StoredView, dirs: &Dirs) -> Self {
        let summary = &view.summary;
        let goal = summary.goal.as_ref();
        let reason = match summary.questions.front() {
            Some(question) => &question.subject,
            None => goal.map_or("", |goal| &goal.reason),
        };
        let spend = goal.map(|goal| match goal.spent.cost {
            Some(cost) => format!("{} tokens · ${cost:.2}", goal.spent.tokens),
            None => format!("{} tokens", goal.spent.tokens),
        });
        Self {
            id: session.id.clone(),
            folder: view.log.folder().to_owned(),
            place: dirs.abbreviate(view.log.folder()),
            state: summary.state(),
            is_open: view.is_live,
            title: text::brief(view.title(), 200),
            reason: text::brief(reason, 200),
            spend: spend.unwrap_or_default(),
            age: session.modified().elapsed().unwrap_or_default(),
        }
    }

    fn rows(&self, is_selected: bool) -> [Row; ROWS_EACH] {
        let (mark, style) = theme::of_state(self.state);
        let bar = span(if is_selected { "▌ " } else { "  " }, ACCENT);
        let state = span(format!("{mark} {:18}", self.state.word()), style);
        let title = span(&self.title, if is_selected { BOLD } else { PLAIN });
        let when = if self.is_open {
            "open".into()
        } else {
            format!("{} ago", text::duration(self.age).split(' ').next().unwrap_or_default())
        };
        let place = span(format!("  {:18}", text::shorten_path(&self.place, 17)), DIM);
        [
            Row::split(vec![bar.clone(), state, title], [span(when, DIM)]),
            Row::split(vec![bar, place, span(&self.reason, DIM)], [span(&self.spend, DIM)]),
            Row::blank(),
        ]
    }
}

/// Remembers how far each log has been read, so that a look costs only what was written since the last.
#[derive(Default)]
struct Lookout(HashMap<PathBuf, StoredView>);

impl Lookout {
    fn look(&mut self, sessions: &[SessionDir], dirs: &Dirs) -> Vec<Entry> {
        let mut known = mem::take(&mut self.0);
        let to_read: Vec<_> = sessions.iter().map(|session| (session, known.remove(&session.path))).collect();
        let read = to_read.into_par_iter().filter_map(|(session, known)| {
            let view = match known {
                Some(mut view) => view.refresh(session).map(|()| view),
                None => StoredView::read(session),
            };
            view.ok().map(|view| (Entry::of(session, &view, dirs), (session.path.clone(), view)))
        });
        let mut entries: Vec<_>;
        (entries, self.0) = read.unzip();
        // The sort is stable, so the latest still comes first in each group.
        entries.sort_by_key(|entry| (entry.state != State::WaitingForYou, !entry.is_open, entry.state > State::Paused));
        entries
    }

    /// Looks until nobody listens. The latest sessions are sent first, so that old logs don't hold up the screen.
    fn keep_watch(mut self, dirs: &Dirs, looks: &mpsc::Sender<Vec<Entry>>) {
        let mut most = FIRST_LOOK;
        loop {
            let sessions = SessionDir::list(dirs, None);
            if looks.blocking_send(self.look(&sessions[..most.min(sessions.len())], dirs)).is_err() {
                return;
            }
            if most < sessions.len() {
                most *= 4;
            } else {
                thread::sleep(REFRESH);
            }
        }
    }
}

#[derive(Default)]
pub struct Board {
    /// `None` until the first look.
    pub entries: Option<Vec<Entry>>,
    selected: usize,
    refusal: Option<&'static str>,
}

impl Board {
    fn listed(&self) -> &[Entry] {
        self.entries.as_deref().unwrap_or_default()
    }

    fn current(&self) -> Option<&Entry> {
        self.listed().get(self.selected)
    }

    /// The selection stays with its session, unless it is at the top, where those that need the user arrive.
    fn show(&mut self, entries: Vec<Entry>) {
        let chosen = self.current().filter(|_| self.selected > 0);
        let kept = chosen.and_then(|old| entries.iter().position(|entry| entry.id == old.id));
        self.selected = kept.unwrap_or(0);
        self.entries = Some(entries);
    }

    /// Moves the selection, if that is what the input is for.
    fn steer(&mut self, input: &Input) {
        let step = match input {
            Input::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => -1,
            Input::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => 1,
            Input::Key(key) => match key.code {
                KeyCode::Up | KeyCode::Char('k') => -1,
                KeyCode::Down | KeyCode::Char('j') => 1,
                KeyCode::PageUp => -PAGE,
                KeyCode::PageDown => PAGE,
                KeyCode::Home => isize::MIN,
                KeyCode::End => isize::MAX,
                _ => 0,
            },
            _ => 0,
        };
        self.selected = self.selected.saturating_add_signed(step).min(self.listed().len().saturating_sub(1));
    }

    fn header(&self) -> Row {
        let entries = self.listed();
        let open = entries.iter().filter(|entry| entry.is_open).count();
        let waiting = entries.iter().filter(|entry| entry.state == State::WaitingForYou).count();
        let counts = format!("{} · {open} open · {waiting} waiting for you", text::count(entries.len(), "session"));
        Row::cut(vec![span("goalgate  ", ACCENT.bold()), span(counts, PLAIN)])
    }

    pub fn draw(&self, frame: &mut Frame<'_>) {
        let mut area = frame.area();
        let buffer = frame.buffer_mut();
        self.header().draw(take_top(&mut area, 1).inner(Margin::new(1, 0)), buffer);
        let footer = take_bottom(&mut area, 1);
        match self.refusal {
            Some(why) => Row::cut(vec![span(format!("  {why}"), WARN)]).draw(footer, buffer),
            None => hints(&[("↑↓", "choose"), ("Enter", "open"), ("Esc", "close")], footer, buffer),
        }
        let inside = framed(theme::frame(DIM), area, buffer);
        if self.entries.as_ref().is_some_and(Vec::is_empty) {
            return Row::cut(vec![span("No sessions yet. Start one with `goalgate`.", DIM)]).draw(inside, buffer);
        }
        let room = ((usize::from(inside.height) + 1) / ROWS_EACH).max(1);
        let rows = in_view(self.listed(), self.selected, room).flat_map(|(entry, is_selected)| entry.rows(is_selected));
        render::draw_rows(&rows.collect::<Vec<_>>(), inside, buffer);
    }
}

pub async fn board(dirs: &Dirs) -> io::Result<Option<Picked>> {
    let mut signals = Signals::listen()?;
    pick(&mut Terminal::take()?, dirs, &mut signals).await
}

pub(super) async fn pick(terminal: &mut Terminal, dirs: &Dirs, signals: &mut Signals) -> io::Result<Option<Picked>> {
    let (sender, mut looks) = mpsc::channel(1);
    let dirs = dirs.clone();
    thread::spawn(move || Lookout::default().keep_watch(&dirs, &sender));
    let mut board = Board::default();
    terminal.set_title("goalgate: board".into())?;
    loop {
        terminal.draw(|frame| board.draw(frame))?;
        let input = tokio::select! {
            () = signals.stop() => return Ok(None),
            Some(entries) = looks.recv() => {
                board.show(entries);
                continue;
            }
            input = terminal.input() => input?,
        };
        board.steer(&input);
        let Input::Key(key) = input else { continue };
        board.refusal = None;
        match (key.code, board.current()) {
            (KeyCode::Esc | KeyCode::Char('q'), _) => return Ok(None),
            _ if is_ctrl(key, 'c') => return Ok(None),
            _ if is_ctrl(key, 'z') => terminal.suspend().await?,
            (KeyCode::Enter, Some(entry)) if entry.is_open => {
                board.refusal = Some("That session is open in a goalgate already");
            }
            (KeyCode::Enter, Some(entry)) => {
                return Ok(Some(Picked { id: entry.id.clone(), folder: entry.folder.clone() }));
            }
            _ => {}
        }
    }
}
