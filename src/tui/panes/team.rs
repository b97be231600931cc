//! Who is doing what: teammates, workflows, jobs and schedules, each one's transcript, plans, and the task graph.

use std::time::Instant;

use goalgate::{
    protocol::{Stage, TaskView},
    text,
};
use ratatui::{buffer::Buffer, layout::Rect};

use super::{WIDE, framed, in_view, scrolled, take_bottom, take_left, take_top, titled};
use crate::{
    tui::{
        app::{App, TeamView},
        render::{self, Code, Row, span},
        theme::{self, ACCENT, BOLD, DIM, NEEDS_YOU, PLAIN, SELECTED},
    },
    view::Summary,
};

pub fn draw(app: &mut App, view: &mut TeamView, mut area: Rect, buffer: &mut Buffer, now: Instant) {
    let names = app.helper_names();
    let summary = &app.summary;
    let selected = view.selected.min(names.len().saturating_sub(1));
    let list_height = names.len().clamp(1, usize::from(area.height / 4).max(1)) as u16 + 2;
    let tasks = task_rows(summary);
    let (list, graph) = if area.width >= WIDE {
        let width = area.width * 2 / 5;
        let mut left = take_left(&mut area, width);
        (take_top(&mut left, list_height), left)
    } else {
        let graph_height = if tasks.is_empty() { 0 } else { tasks.len().min(3) as u16 + 2 };
        (take_top(&mut area, list_height), take_top(&mut area, graph_height))
    };
    draw_list(summary, &names, selected, list, buffer);

    let done = summary.tasks.values().filter(|task| task.status == Stage::Completed).count();
    let graph = titled(&format!("Tasks {done}/{}", summary.tasks.len()), graph, buffer);
    render::draw_rows(&tasks[..tasks.len().min(graph.height.into())], graph, buffer);

    let name = names.get(selected).map_or("", String::as_str);
    if let Some(plan) = summary.plan_of(name) {
        draw_plan(&plan.text, &mut view.plan_scroll, &mut area, buffer);
    }
    let inside = titled(if name.is_empty() { "Transcript" } else { name }, area, buffer);
    if let Some(transcript) = app.helpers.get_mut(name) {
        transcript.draw(inside, buffer, now, "");
    } else if let Some(doing) = summary.helpers.get(name) {
        render::draw_rows(&render::plain(doing, DIM), inside, buffer);
    }
}

fn draw_list(summary: &Summary, names: &[String], selected: usize, area: Rect, buffer: &mut Buffer) {
    let inside = titled("Team", area, buffer);
    if names.is_empty() {
        return Row::cut(vec![span("No teammates, workflows, jobs or schedules", DIM)]).draw(inside, buffer);
    }
    let rows = in_view(names, selected, inside.height.into()).map(|(name, is_selected)| {
        let doing = summary.helpers.get(name);
        let left = vec![
            if doing.is_some() { span("● ", ACCENT) } else { span("○ ", DIM) },
            span(name, if is_selected { SELECTED.bold() } else { BOLD }),
            span(format!(" {}", doing.map_or("", String::as_str)), DIM),
        ];
        Row::split(left, summary.agent_tokens.get(name).map(|tokens| span(format!("{tokens} tokens"), DIM)))
    });
    render::draw_rows(&rows.collect::<Vec<_>>(), inside, buffer);
}

/// Takes its room from the bottom of `space`.
fn draw_plan(plan: &str, scroll: &mut usize, space: &mut Rect, buffer: &mut Buffer) {
    let lines = render::layout(&render::markdown(plan, Code::Plain), space.width.saturating_sub(4).into());
    let height = (lines.len() + 2).min(usize::from(space.height) * 3 / 4);
    let frame = theme::frame(NEEDS_YOU).title(theme::title("Plan to approve", NEEDS_YOU));
    let frame = scrolled(frame, "PgUp PgDn", scroll, height.saturating_sub(2), lines.len());
    render::draw(&lines[*scroll..], framed(frame, take_bottom(space, height as u16), buffer), buffer);
}

/// What is being done comes first, and what is done last.
fn task_rows(summary: &Summary) -> Vec<Row> {
    let mut tasks: Vec<_> = summary.tasks.values().collect();
    tasks.sort_by_key(|task| (task.status != Stage::InProgress, task.status == Stage::Completed, task.order));
    let mut rows = Vec::new();
    for task in tasks.into_iter().take(100) {
        let owner = task.owner.iter().map(|owner| span(owner, DIM));
        let worktree = task.worktree.iter().map(|name| span(format!(" wt/{name}"), DIM));
        rows.push(Row::split(vec![theme::of_stage(task.status), span(&task.subject, PLAIN)], owner.chain(worktree)));
        let blockers = open_blockers(task, summary);
        if !blockers.is_empty() {
            rows.push(Row::cut(vec![span(format!("  └ after {}", text::list(&blockers, 3)), DIM)]));
        }
    }
    rows
}

fn open_blockers<'a>(task: &TaskView, summary: &'a Summary) -> Vec<&'a str> {
    let blockers = task.blocked_by.iter().filter_map(|id| summary.tasks.get(id));
    blockers.filter(|blocker| blocker.status != Stage::Completed).map(|blocker| blocker.subject.as_str()).collect()
}
