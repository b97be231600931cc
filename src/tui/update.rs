//! What keys, pastes and the mouse do to the dashboard's state.

use std::{
    mem,
    time::{Duration, Instant},
};

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyEventKind, MouseEventKind};
use goalgate::{
    goal::{Goal, Phase, Terms},
    protocol::{Activity, Command, Event, Status},
    text,
};

use super::{
    app::{App, RoundsView, SideEffect, TeamView, View},
    asking::Taken,
    keys::{Action, is_ctrl, typed},
    menu::NeedsFiles,
    render,
    transcript::{Toward, Transcript, Voice},
};
use crate::view::Report;

const WHEEL_LINES: usize = 3;
const PAGE_LINES: usize = 10;
/// No more than the plan's box shows in 24 rows, so that paging skips no line.
const PLAN_PAGE_LINES: usize = 5;
const QUIT_WINDOW: Duration = Duration::from_secs(2);

impl App {
    pub fn handle(&mut self, input: &Input, now: Instant) {
        match input {
            Input::Key(key) if key.kind != KeyEventKind::Release => self.key(*key, now),
            Input::Paste(text) => match &mut self.view {
                View::Search { needle, .. } => {
                    *needle += &text::brief(text, 200);
                    self.search(None);
                }
                _ => {
                    if let Some(asking) = &mut self.asking {
                        asking.disarm(now);
                    }
                    self.input.paste(text);
                    self.menu.items.clear();
                }
            },
            Input::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => {
                self.scroll(Toward::Older, Some(WHEEL_LINES));
            }
            Input::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => {
                self.scroll(Toward::Newer, Some(WHEEL_LINES));
            }
            _ => {}
        }
    }

    fn send(&mut self, command: Command) {
        self.effects.push(SideEffect::Send(command));
    }

    fn key(&mut self, key: KeyEvent, now: Instant) {
        if is_ctrl(key, 'c') {
            return self.ctrl_c(now);
        }
        if is_ctrl(key, 'z') {
            return self.effects.push(SideEffect::Suspend);
        }
        self.quits_until = None;
        self.flash = None;
        if let Some(asking) = &mut self.asking {
            let id = asking.question.id;
            match asking.key(key, &mut self.input, now) {
                Taken::Answer(answer) => {
                    self.apply(&Event::Answered { id }, now);
                    return self.send(Command::Answer { id, answer });
                }
                Taken::Used => return,
                Taken::Passed => {}
            }
        }
        let taken = match self.view {
            View::Main => self.menu.is_open() && self.asking.is_none() && self.menu_key(key),
            View::Help { .. } | View::Search { .. } | View::Rounds(_) | View::Team(_) => self.view_key(key),
        };
        match self.keys.action(key).filter(|_| !(matches!(self.view, View::Main) && self.input.claims(key))) {
            _ if taken => {}
            Some(action) => self.act(action, now),
            None if !matches!(self.view, View::Main) => {}
            None if key.code == KeyCode::Enter && key.modifiers.is_empty() => self.submit(now),
            None if is_ctrl(key, 'd') && self.input.is_empty() && !self.summary.is_busy() => {
                self.effects.push(SideEffect::Quit);
            }
            None if key.code == KeyCode::End && self.input.is_empty() => self.transcript.follow(),
            None => {
                self.input.key(key);
                self.menu.items.clear();
                // A command called back from the history mustn't trap the arrows in a menu.
                if !matches!(key.code, KeyCode::Up | KeyCode::Down) {
                    self.effects.extend(self.menu.refresh(&self.input).map(|NeedsFiles| SideEffect::ListFiles));
                }
            }
        }
    }

    fn ctrl_c(&mut self, now: Instant) {
        if !matches!(mem::take(&mut self.view), View::Main) {
            return;
        }
        if !self.input.is_empty() {
            self.input.take();
            return self.menu.items.clear();
        }
        if self.quits_until.replace(now + QUIT_WINDOW).is_some_and(|until| now < until) {
            return self.effects.push(SideEffect::Quit);
        }
        self.effects.push(SideEffect::Interrupt);
        self.flash("Ctrl+C again quits", now);
    }

    fn menu_key(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Up => self.menu.select_previous(),
            KeyCode::Down => self.menu.select_next(),
            KeyCode::Enter if self.menu.is_typed_out(&self.input) => return false,
            KeyCode::Tab | KeyCode::Enter => self.menu.accept(&mut self.input),
            KeyCode::Esc => self.menu.items.clear(),
            _ => return false,
        }
        true
    }

    fn view_key(&mut self, key: KeyEvent) -> bool {
        match (&mut self.view, key.code, typed(key)) {
            (_, KeyCode::Esc, _) | (View::Help { .. } | View::Rounds(_) | View::Team(_), _, Some('q')) => {
                self.view = View::Main;
            }
            (View::Search { .. }, KeyCode::Enter | KeyCode::Up, _) => self.search(Some(Toward::Older)),
            (View::Search { .. }, KeyCode::Down, _) => self.search(Some(Toward::Newer)),
            (View::Search { needle, .. }, KeyCode::Backspace, _) => {
                needle.pop();
                self.search(None);
            }
            (View::Search { needle, .. }, _, Some(letter)) => {
                needle.push(letter);
                self.search(None);
            }
            (View::Help { .. }, KeyCode::Up, _) => self.scroll(Toward::Older, Some(1)),
            (View::Help { .. }, KeyCode::Down, _) => self.scroll(Toward::Newer, Some(1)),
            (View::Rounds(RoundsView { selected: None, detail }), KeyCode::Up, _)
            | (View::Rounds(RoundsView { detail, .. }), _, Some('p')) => detail.jump_to_file(Toward::Older),
            (View::Rounds(RoundsView { selected: None, detail }), KeyCode::Down, _)
            | (View::Rounds(RoundsView { detail, .. }), _, Some('n')) => detail.jump_to_file(Toward::Newer),
            (&mut View::Rounds(RoundsView { selected: Some(at), .. }), code, letter)
                if code == KeyCode::Up || letter == Some('k') =>
            {
                self.show_round(at.saturating_sub(1));
            }
            (&mut View::Rounds(RoundsView { selected: Some(at), .. }), code, letter)
                if code == KeyCode::Down || letter == Some('j') =>
            {
                self.show_round(at + 1);
            }
            (View::Team(team), KeyCode::Up, _) => *team = TeamView::at(team.selected.saturating_sub(1)),
            (View::Team(team), KeyCode::Down, _) => {
                let next = team.selected + 1;
                self.view = View::Team(TeamView::at(next.min(self.helper_names().len().saturating_sub(1))));
            }
            (View::Team(_), _, Some('a')) => self.approve_plan(),
            (View::Team(_), _, Some('r')) => self.reject_plan(),
            (View::Rounds(RoundsView { selected: Some(_), .. }), _, Some('a')) if self.summary.awaits_review() => {
                self.view = View::Main;
                self.send(Command::Accept);
            }
            (View::Rounds(RoundsView { selected: Some(selected), .. }), _, Some('r')) => {
                let round = selected.checked_sub(1).and_then(|at| self.summary.progress.rounds.get(at));
                let number = round.map_or(0, |round| round.number);
                self.view = View::Main;
                self.send(Command::Rewind(number));
            }
            _ => return false,
        }
        true
    }

    fn approve_plan(&mut self) {
        let Some(plan) = self.selected_plan() else { return };
        self.send(Command::Extension { name: "plan".into(), arguments: format!("approve {}", plan.request) });
    }

    /// A rejection goes to the input, so that it can be given a reason.
    fn reject_plan(&mut self) {
        let Some(request) = self.selected_plan().map(|plan| plan.request.clone()) else { return };
        self.input.take();
        self.input.set(&format!("/plan reject {request} "));
        self.view = View::Main;
    }

    /// With no direction, starts again from the end.
    fn search(&mut self, toward: Option<Toward>) {
        let View::Search { needle, missed } = &mut self.view else { return };
        if toward.is_none() {
            self.transcript.forget_search();
        }
        *missed = !needle.is_empty() && !self.transcript.find(needle, toward.unwrap_or(Toward::Older));
    }

    fn show_round(&mut self, selected: usize) {
        let rounds = &self.summary.progress.rounds;
        let selected = selected.min(rounds.len());
        if matches!(&self.view, View::Rounds(shown) if shown.selected == Some(selected)) {
            return;
        }
        let round = selected.checked_sub(1).and_then(|at| rounds.get(at));
        // A review opens with the doubt that it is about.
        let detail = Transcript::of_round(round.or(rounds.back().filter(|_| self.summary.awaits_review())));
        let number = round.map(|round| round.number);
        self.view = View::Rounds(RoundsView { selected: Some(selected), detail });
        self.send(Command::Diff(number));
    }

    /// Scrolls whatever is in front; by a page if no count is given.
    fn scroll(&mut self, toward: Toward, lines: Option<usize>) {
        let step = |at: &mut usize, page| match toward {
            Toward::Older => *at = at.saturating_sub(lines.unwrap_or(page)),
            Toward::Newer => *at += lines.unwrap_or(page),
        };
        let shows_plan = self.selected_plan().is_some();
        let transcript = match (&mut self.asking, &mut self.view) {
            (Some(asking), _) => return step(&mut asking.scroll, PAGE_LINES),
            (_, View::Help { scroll }) => return step(scroll, PAGE_LINES),
            (_, View::Rounds(rounds)) => Some(&mut rounds.detail),
            (_, View::Team(team)) if shows_plan => return step(&mut team.plan_scroll, PLAN_PAGE_LINES),
            (_, &mut View::Team(TeamView { selected, .. })) => {
                self.helper_names().get(selected).and_then(|name| self.helpers.get_mut(name))
            }
            (_, View::Main | View::Search { .. }) => Some(&mut self.transcript),
        };
        if let Some(transcript) = transcript {
            transcript.scroll(toward, lines.unwrap_or(transcript.page()));
        }
    }

    fn act(&mut self, action: Action, now: Instant) {
        match action {
            Action::Pause if self.summary.is_attending() || self.is_starting => self.send(Command::Pause),
            Action::Pause | Action::Bottom => self.transcript.follow(),
            Action::ClearGoal => self.clear_or_set_again(),
            Action::AdoptCheck => match self.summary.progress.suggestion.take() {
                Some(command) => self.send(Command::Resume(Terms { checks: vec![command], ..Terms::default() })),
                None => self.flash("No command has turned from failing to passing", now),
            },
            Action::Details => self.transcript.toggle_details(),
            Action::Help | Action::Rounds | Action::Team | Action::Search if self.asking.is_some() => {
                self.flash("Answer the question first", now);
            }
            Action::Help if matches!(self.view, View::Help { .. }) => self.view = View::Main,
            Action::Help => self.view = View::Help { scroll: 0 },
            Action::Rounds if matches!(self.view, View::Rounds(_)) => self.view = View::Main,
            Action::Rounds if self.summary.goal.is_none() => self.flash("There are no rounds until a goal is set", now),
            // What is under review is the whole change, and not the last round's.
            Action::Rounds if self.summary.awaits_review() => self.show_round(0),
            Action::Rounds => self.show_round(usize::MAX),
            Action::Team if matches!(self.view, View::Team(_)) => self.view = View::Main,
            Action::Team => {
                let has_plan = |name: &String| self.summary.plan_of(name).is_some();
                self.view = View::Team(TeamView::at(self.helper_names().iter().position(has_plan).unwrap_or(0)));
            }
            Action::Search if matches!(self.view, View::Search { .. }) => self.search(Some(Toward::Older)),
            Action::Search => self.view = View::Search { needle: String::new(), missed: false },
            Action::Editor => self.effects.push(SideEffect::EditDraft),
            Action::Newline => self.input.paste("\n"),
            Action::CopyReply => self.copy(self.transcript.last_reply(), "reply", now),
            Action::CopyCode => {
                let code = self.transcript.last_reply().and_then(|reply| render::code_blocks(&reply).pop());
                self.copy(code, "code block", now);
            }
            Action::Mouse => {
                self.captures_mouse = !self.captures_mouse;
                self.effects.push(SideEffect::CaptureMouse(self.captures_mouse));
            }
            Action::PageUp => self.scroll(Toward::Older, None),
            Action::PageDown => self.scroll(Toward::Newer, None),
            Action::Top => self.transcript.scroll_to_start(),
        }
    }

    fn clear_or_set_again(&mut self) {
        let cleared = self.summary.goal.as_ref().filter(|goal| goal.phase == Phase::Cleared || self.clearing);
        let again = cleared.and_then(|goal| Goal::new(&goal.condition, goal.terms.clone()).ok());
        self.clearing = again.is_none() && self.summary.active_goal().is_some();
        self.transcript.follow();
        self.send(again.map_or(Command::ClearGoal, Command::SetGoal));
    }

    fn copy(&mut self, source: Option<String>, what: &str, now: Instant) {
        let Some(source) = source else { return self.flash(format!("There is no {what} to copy"), now) };
        self.flash(format!("Copied the last {what}"), now);
        self.effects.push(SideEffect::Copy(source));
    }

    /// What Enter on an empty input would do.
    pub fn resumption(&self) -> Option<Command> {
        let ending = self.summary.outcome.as_ref().map(|outcome| outcome.status);
        let was_stopped = matches!(ending, Some(Status::Interrupted | Status::Error));
        match self.summary.goal.as_ref().map(|goal| goal.phase) {
            _ if self.summary.activity == Activity::Baseline => Some(Command::SkipBaseline),
            _ if self.summary.is_busy() || self.asking.is_some() => None,
            Some(Phase::Paused) => Some(Command::Resume(Terms::default())),
            Some(Phase::Cleared) => None,
            _ => was_stopped.then(|| Command::Prompt(Command::GO_ON.into())),
        }
    }

    fn submit(&mut self, now: Instant) {
        let line = self.input.take();
        self.menu.items = Vec::new();
        self.menu.files = None;
        self.transcript.follow();
        let (name, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let is_projects_own = self.menu.extensions.iter().any(|(known, _)| known == name);
        match name {
            "/report" | "/cost" | "/new" | "/clear" if is_projects_own => self.send_line(&line),
            "/report" if self.summary.goal.is_none() => self.flash("There is no report until a goal is set", now),
            "/report" => {
                let report = Report::new(&self.summary).markdown();
                self.transcript.say(Voice::Reply, &report);
                self.copy(Some(report), "report", now);
            }
            "/cost" => self.transcript.say(Voice::Output, &self.summary.cost()),
            "/new" | "/clear" | "/resume" if self.summary.is_busy() => self.flash("Pause the work first", now),
            "/new" | "/clear" => self.effects.push(SideEffect::NewSession),
            "" => self.effects.extend(self.resumption().map(SideEffect::Send)),
            "/quit" | "/exit" => self.effects.push(SideEffect::Quit),
            "/help" => self.act(Action::Help, now),
            "/rounds" => self.act(Action::Rounds, now),
            "/team" => self.act(Action::Team, now),
            "/copy" => self.act(if rest.trim() == "code" { Action::CopyCode } else { Action::CopyReply }, now),
            "/export" => self.effects.push(SideEffect::Export(rest.trim().to_owned())),
            "/resume" => self.effects.push(SideEffect::PickSession),
            _ => self.send_line(&line),
        }
    }

    fn send_line(&mut self, line: &str) {
        match Command::parse(line) {
            Ok(Command::Quit) => self.effects.push(SideEffect::Quit),
            Ok(command) => {
                if let Command::Prompt(text) = &command
                    && self.summary.is_busy()
                {
                    self.queued.push(text.clone());
                }
                self.is_starting = matches!(
                    command,
                    Command::Prompt(_)
                        | Command::SetGoal(_)
                        | Command::SetGoalUnlessSlip(_)
                        | Command::EditGoal(_)
                        | Command::Resume(_)
                ) && !self.summary.is_busy();
                self.send(command);
            }
            Err(why) => {
                self.transcript.notice(&why);
                self.input.set(line);
            }
        }
    }
}
