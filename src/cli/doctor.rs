//! `goalgate doctor`: each setting and where it came from, and whether the models, git and the sandbox work.

use std::{fmt::Write, io, time::Duration};

use goalgate::{
    config::{Dirs, Settings, Sources, Trust},
    exec::{Executor, Protection, SandboxOptions, SandboxState},
    model::{probe, probe_with_tool},
    session::{inventory, models_of},
    workspace::git_version,
};

use super::{Failure, args::Args, run::read_sources};
use crate::headless::say;

pub async fn run(args: &Args) -> Result<u8, Failure> {
    let sources = read_sources(args)?;
    let secrets = sources.secrets();
    let mut is_healthy = true;
    let mut report = |what: &str, finding: Result<String, String>| {
        is_healthy &= finding.is_ok();
        let (mark, detail) = finding.map_or_else(|why| ("✗", why), |detail| ("✓", detail));
        say(io::stdout(), &secrets.mask(&format!("{mark} {what}: {detail}")));
    };
    say(io::stdout(), &secrets.mask(&settings_table(&sources)));

    let settings = Trust::load(&sources.folder, &sources.dirs).and_then(|trust| sources.resolve(&trust));
    match &settings {
        Err(error) => report("settings", Err(error.to_string())),
        Ok(settings) => {
            for notice in settings.notices() {
                say(io::stdout(), &format!("! {notice}"));
            }
            for (path, taken) in inventory(settings) {
                let name = path
                    .strip_prefix(&sources.folder)
                    .map_or_else(|_| sources.dirs.abbreviate(&path), |inside| inside.display().to_string());
                say(io::stdout(), &if name.is_empty() { format!("! {taken}") } else { format!("· {name}: {taken}") });
            }
            let models = models_of(settings);
            let [workers, evaluators] = settings.describe_servers().unwrap_or_default();
            let (worker, evaluator) = (models.worker.id(), models.evaluator.id());
            let answers = |has_called| {
                let remark = if has_called {
                    ", and calls a tool"
                } else {
                    "\n  ! It didn't call the tool that it was asked to. A worker must; try another model."
                };
                format!("{worker} answers at {workers}{remark}")
            };
            match settings.agent() {
                Some(agent) => report(
                    "worker",
                    settings.find_agent().map(|()| format!("{agent} is installed")).map_err(|error| error.to_string()),
                ),
                None => report("worker", probe_with_tool(&*models.worker).await.map(answers)),
            }
            let place = if evaluators.is_empty() { evaluators } else { format!(" at {evaluators}") };
            report("evaluator", probe(&*models.evaluator).await.map(|()| format!("{evaluator} answers{place}")));
        }
    }
    report("git", git_version().map_err(|error| format!("{error}, so goals get no snapshots")));
    report("commands", try_a_command(&sources, settings.ok(), args).await);
    Ok(if is_healthy { 0 } else { 1 })
}

fn settings_table(sources: &Sources) -> String {
    let Dirs { config, data, .. } = &sources.dirs;
    let mut table = format!("Config folder: {}\nData folder:   {}\n\n", config.display(), data.display());
    for variable in sources.variables.all() {
        let value = if variable.is_key() { "(set)" } else { variable.value };
        let is_overridden = sources.variables.get(variable.name).is_some_and(|first| first.source != variable.source);
        let remark = if is_overridden { " (overridden)" } else { "" };
        let _ = writeln!(table, "{}={value}  from {}{remark}", variable.name, variable.source);
    }
    table
}

async fn try_a_command(sources: &Sources, settings: Option<Settings>, args: &Args) -> Result<String, String> {
    let settings = settings.map_or_else(|| Settings::defaults(&sources.folder, sources.dirs.clone()), Ok);
    let sandbox = SandboxOptions { off: args.no_sandbox, ..SandboxOptions::default() };
    let executor =
        settings.and_then(|settings| Executor::new(&settings, sandbox)).map_err(|error| error.to_string())?;
    let state = match executor.sandbox_state() {
        SandboxState::On => "bash runs in the sandbox",
        SandboxState::Off => "bash runs with the sandbox turned off",
        SandboxState::Unavailable => {
            "bash runs with no sandbox, which needs Linux 5.19 or later with Landlock, or macOS"
        }
    };
    match executor.run("true", &sources.folder, Duration::from_secs(30)).await.map_err(|error| error.to_string())? {
        (0, _) => Ok(format!("{state}{}", protections(&executor))),
        (code, _) => Err(format!("`true` exited {code}; try --no-sandbox")),
    }
}

fn protections(executor: &Executor) -> String {
    let lines = [
        (Protection::Files, "writing outside the project, and reading credentials", "5.19"),
        (Protection::Truncation, "emptying a file outside the project", "6.2"),
        (Protection::Signals, "signalling your other processes", "6.12"),
        (Protection::Sockets, "reaching the SSH agent, Docker, the session bus and tmux", "7.1"),
    ];
    let line = |(protection, what, since): (Protection, &str, &str)| {
        if executor.enforces(protection) {
            format!("\n  ✓ stops {what}")
        } else {
            format!("\n  ! doesn't stop {what}; that needs Linux {since}")
        }
    };
    if executor.sandbox_state() == SandboxState::On { lines.map(line).concat() } else { String::new() }
}
