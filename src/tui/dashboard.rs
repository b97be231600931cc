//! The dashboard's loop: input and events in, frames and effects out. It never waits on the agent.

use std::{
    fs::{self, File},
    io::{self, Write},
    iter, mem,
    ops::ControlFlow::{self, Break, Continue},
    path::Path,
    time::{Duration, Instant},
};

use crossterm::event::Event as Input;
use goalgate::{
    config::{Dirs, Settings},
    protocol::{Command, Event},
    session::AgentSession,
    text,
    workspace::Tree,
};
use tokio::task::JoinSet;

use super::{
    app::{App, Place, SideEffect},
    board::{self, Picked},
    keys::Keymap,
    menu,
    terminal::Terminal,
    transcript::Voice,
};
use crate::{signals::Signals, view::Shown};

/// A stream is drawn at most 60 times a second.
const FRAME: Duration = Duration::from_micros(16_667);
/// Events taken at once, before the keyboard is looked at again.
const BATCH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stay {
    UntilQuit,
    ForOneRun,
}

/// The session that the user chose to go on to.
pub enum Next {
    Open(Picked),
    /// With any model and effort that they had chosen in this one.
    New {
        model: Option<String>,
        effort: Option<String>,
    },
}

struct Dashboard<'a> {
    app: App,
    terminal: Terminal,
    session: &'a mut AgentSession,
    dirs: &'a Dirs,
    tree: Tree,
    signals: &'a mut Signals,
    stay: Stay,
    listings: JoinSet<Vec<String>>,
    /// Events that have been received but not yet applied.
    held: Vec<Event>,
}

/// Shows the session until the user leaves, and returns the session that they chose to open next, if any.
pub async fn dashboard(
    Shown { session, summary, greeting }: &mut Shown,
    settings: &Settings,
    keys: Keymap,
    stay: Stay,
    signals: &mut Signals,
    observe: impl FnMut(&Event),
) -> io::Result<Option<Next>> {
    let tree = Tree::new(settings.folder());
    let opening = &mut session.opening;
    let now = Instant::now();
    let place = Place {
        folder: settings.dirs().abbreviate(tree.root()),
        branch: tree.branch(),
        model: opening.model.clone(),
        effort: None,
        sandbox: settings.agent().is_none().then_some(opening.sandbox),
    };
    let mut app = App::new(place, keys, now);
    app.reopen(summary.clone(), &mem::take(&mut opening.recent), now);
    if let Some(greeting) = greeting {
        app.transcript.notice(greeting);
    }
    let terminal = Terminal::take()?;
    let dashboard = Dashboard {
        app,
        terminal,
        session,
        dirs: settings.dirs(),
        tree,
        signals,
        stay,
        listings: JoinSet::new(),
        held: Vec::new(),
    };
    dashboard.run(observe).await
}

impl Dashboard<'_> {
    async fn run(mut self, mut observe: impl FnMut(&Event)) -> io::Result<Option<Next>> {
        let mut next_frame = Some(Instant::now());
        let mut drawn = Instant::now();
        loop {
            if next_frame.is_some_and(|due| due <= Instant::now()) {
                drawn = Instant::now();
                self.terminal.set_title(self.app.title())?;
                self.terminal.draw(|frame| self.app.draw(frame, drawn))?;
                next_frame = self.app.next_change(drawn);
            }
            tokio::select! {
                biased;
                () = self.signals.stop() => return Ok(None),
                input = self.terminal.input() => {
                    self.take_input(&input?);
                    next_frame = Some(Instant::now());
                }
                event = self.session.next_event() => {
                    let Some(first) = event else { return Ok(None) };
                    self.held.push(first);
                    self.held.extend(iter::from_fn(|| self.session.ready_event()).take(BATCH));
                    next_frame = Some(next_frame.map_or(drawn + FRAME, |due| due.min(drawn + FRAME)));
                }
                Some(Ok(files)) = self.listings.join_next() => {
                    self.app.menu.files = Some(files);
                    self.app.menu.refresh(&self.app.input);
                    next_frame = Some(Instant::now());
                }
                () = tokio::time::sleep_until(next_frame.unwrap_or(drawn).into()), if next_frame.is_some() => {}
            }
            while !self.held.is_empty() || !self.app.effects.is_empty() {
                for event in mem::take(&mut self.held) {
                    observe(&event);
                    self.take_event(&event);
                }
                for effect in mem::take(&mut self.app.effects) {
                    if let Break(next) = self.carry_out(effect).await? {
                        return Ok(next);
                    }
                }
            }
        }
    }

    /// Takes what else has been typed too, as far as the first key that has an effect.
    fn take_input(&mut self, first: &Input) {
        self.app.handle(first, Instant::now());
        while self.app.effects.is_empty()
            && let Some(next) = self.terminal.ready_input()
        {
            self.app.handle(&next, Instant::now());
        }
    }

    fn take_event(&mut self, event: &Event) {
        self.app.apply(event, Instant::now());
        if matches!(event, Event::Result(_) | Event::CommandRan(_)) {
            self.app.place.branch = self.tree.branch();
        }
        if matches!(event, Event::Result(_)) && self.stay == Stay::ForOneRun {
            self.app.effects.push(SideEffect::Quit);
        }
    }

    async fn carry_out(&mut self, effect: SideEffect) -> io::Result<ControlFlow<Option<Next>>> {
        match effect {
            SideEffect::Quit => return Ok(Break(None)),
            SideEffect::Interrupt if self.stay == Stay::ForOneRun => return Ok(Break(None)),
            SideEffect::Interrupt if self.app.summary.is_attending() => self.send(Command::Pause),
            SideEffect::Interrupt => {}
            SideEffect::Send(command) => self.send(command),
            SideEffect::Notify(message) => self.terminal.notify(&message)?,
            SideEffect::Copy(text) => self.terminal.copy(&text)?,
            SideEffect::CaptureMouse(on) => self.terminal.capture_mouse(on)?,
            SideEffect::ListFiles => {
                let tree = self.tree.clone();
                self.listings.spawn_blocking(move || menu::list_files(&tree));
            }
            SideEffect::Export(name) => {
                let outcome = self.export(&name).unwrap_or_else(|error| format!("Can't export to {name}: {error}"));
                self.app.transcript.say(Voice::Output, &outcome);
            }
            SideEffect::Suspend => {
                self.terminal.suspend().await?;
                self.return_to_screen()?;
            }
            SideEffect::EditDraft => self.edit_draft().await?,
            SideEffect::EditFile(path) => {
                self.edit(Path::new(&path)).await?;
            }
            SideEffect::NewSession => {
                let Place { model, effort, .. } = mem::take(&mut self.app.place);
                return Ok(Break(Some(Next::New {
                    model: (model != self.session.opening.model).then_some(model),
                    effort,
                })));
            }
            SideEffect::PickSession => {
                if let Some(picked) = board::pick(&mut self.terminal, self.dirs, self.signals).await? {
                    return Ok(Break(Some(Next::Open(picked))));
                }
            }
        }
        Ok(if self.signals.was_told_to_stop() { Break(None) } else { Continue(()) })
    }

    fn send(&mut self, command: Command) {
        if let Err(error) = self.session.send(command) {
            self.app.transcript.notice(&error.to_string());
        }
    }

    /// A question that came up meanwhile hasn't been seen, so it must arm afresh.
    fn return_to_screen(&mut self) -> io::Result<()> {
        if let Some(asking) = &mut self.app.asking {
            asking.quiet_since = None;
        }
        self.terminal.capture_mouse(self.app.captures_mouse)
    }

    /// With no name it goes beside the session's log, and not into the user's repository. Nothing is overwritten.
    fn export(&self, name: &str) -> io::Result<String> {
        let path = if name.is_empty() {
            self.session.opening.stored.path.join(format!("transcript-{:04x}.md", fastrand::u16(..)))
        } else {
            self.dirs.expand(Path::new(name), self.tree.root())
        };
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        let taken = |error: io::Error| {
            if path.exists() { io::Error::other("it exists already; give another name") } else { error }
        };
        File::create_new(&path).map_err(taken)?.write_all(self.app.transcript.export().as_bytes())?;
        Ok(format!("Exported to {}", self.dirs.abbreviate(&path)))
    }

    async fn edit_draft(&mut self) -> io::Result<()> {
        let file = tempfile::Builder::new().prefix("goalgate-").suffix(".md").tempfile();
        match file.and_then(|file| fs::write(file.path(), self.app.input.text()).map(|()| file)) {
            Ok(file) => {
                if let Some(text) = self.edit(file.path()).await? {
                    self.app.input.set(text.trim_end());
                }
            }
            Err(error) => self.app.transcript.notice(&format!("Can't make a file for the editor: {error}")),
        }
        Ok(())
    }

    /// Returns the edited text. The agent works on meanwhile, and its events are kept for afterwards.
    async fn edit(&mut self, file: &Path) -> io::Result<Option<String>> {
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
            .unwrap_or("vi".into());
        let editing = async {
            let status = tokio::process::Command::new("sh")
                .args(["-c", &format!("{editor} \"$1\""), "sh"])
                .arg(file)
                .status()
                .await?;
            if status.success() {
                fs::read(file).map(|bytes| Some(text::decode(&bytes).into_owned()))
            } else {
                Err(io::Error::other(status.to_string()))
            }
        };
        let session = &mut *self.session;
        let held = &mut self.held;
        let edited = self.terminal.lend(async {
            let mut editing = std::pin::pin!(editing);
            loop {
                tokio::select! {
                    edited = &mut editing => break edited,
                    Some(event) = session.next_event() => held.push(event),
                }
            }
        });
        let edited = edited.await?.unwrap_or_else(|error| {
            self.app.transcript.notice(&format!("The editor `{editor}` failed ({error}). Set EDITOR to change it."));
            None
        });
        self.signals.forget_interrupt()?;
        self.return_to_screen().map(|()| edited)
    }
}
