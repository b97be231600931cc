//! Which `rm` needs no question: one that takes only what can be made again, or had back from git.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    disk,
    gate::WorkLog,
    shell::{Risk, Script, SimpleCommand, classify, expand},
    workspace::{change_time, git, is_cache},
};

const MOST_FILES: usize = 20_000;
const LARGEST_KEPT: u64 = 10 << 20;
const BUILD_FOLDERS: [&str; 9] = ["build", "dist", "out", "target", "bin", "obj", "coverage", "htmlcov", "_build"];
const BUILT_ENDINGS: [&str; 7] = [".o", ".a", ".so", ".pyc", ".class", ".d", ".tsbuildinfo"];
/// One of these could put a file of the user's in the way of the `rm`, within the same line.
const MOVERS: [&str; 5] = ["mv", "ln", "rsync", "git", "rename"];

pub struct Removal<'a> {
    pub folder: &'a Path,
    pub home: &'a Path,
    pub work: &'a WorkLog,
    /// A goal can be rewound, so a file that git has unchanged may go too.
    pub has_goal: bool,
    /// A file that the user saved while a call ran looks made, so each such file is first linked into this folder.
    pub keep_in: &'a Path,
}

impl Removal<'_> {
    /// Whether nothing in this line but its `rm` would be asked about, and that is safe.
    pub fn is_safe(&self, line: &str) -> bool {
        let script = Script::parse(line);
        let mut rest = script.clone();
        rest.commands.retain(|command| command.program() != "rm");
        let is_plain = |command: &SimpleCommand| {
            let is_computed =
                command.words.iter().any(|word| word.computed && word.text.contains(['$', '`', '{', '[']));
            let moves = MOVERS.contains(&command.program())
                && (command.program() != "git" || command.arguments().any(|word| word == "mv"));
            !moves && !(matches!(command.program(), "rm" | "cd" | "pushd") && (is_computed || command.wrapped))
        };
        // A `cd` may fail, or hold only in a subshell, so the path must be safe from where the line starts too.
        let removals = script.placed(self.folder).into_iter().filter(|(command, _)| command.program() == "rm");
        let is_chain = script.is_plain() && !line.contains([';', '|', '\n']);
        let mut targets = removals.flat_map(|(command, folder)| {
            let folders = [Some(folder), (!is_chain).then(|| self.folder.to_owned())].into_iter().flatten();
            let operands = command.arguments().filter(|word| !word.starts_with('-'));
            folders.flat_map(move |folder| operands.clone().map(move |word| (word, folder.join(word))))
        });
        let is_safe = |(word, pattern): (&str, PathBuf)| {
            !word.starts_with('~')
                && !word.contains("..")
                && expand(&pattern).is_some_and(|paths| paths.iter().all(|path| self.may_go(path)))
        };
        classify(&rest, self.home) == Risk::None
            && script.commands.iter().all(is_plain)
            && !line.contains(" -- -")
            && targets.all(is_safe)
    }

    fn may_go(&self, path: &Path) -> bool {
        let real = path.parent().and_then(|folder| folder.canonicalize().ok()).zip(path.file_name());
        // `rm -r link/` empties the folder that the link leads to.
        let Some(path) = real.map(|(folder, name)| folder.join(name)).filter(|path| path.symlink_metadata().is_ok())
        else {
            return !path.exists();
        };
        if (path.is_symlink() && path.is_dir()) || self.work.has_users_file_under(&path) {
            return false;
        }
        let inside = path
            .strip_prefix(self.folder)
            .ok()
            .filter(|inside| !inside.as_os_str().is_empty() && !inside.iter().any(|part| part == ".git"));
        if inside.is_some_and(|inside| self.is_rebuilt(inside)) {
            return true;
        }
        let mut files = Vec::new();
        let mut pending = vec![path.clone()];
        while let Some(next) = pending.pop() {
            if files.len() + pending.len() > MOST_FILES {
                return false;
            } else if next.is_dir() && !next.is_symlink() {
                pending.extend(
                    disk::entries(&next).filter(|entry| entry.file_name() != "__pycache__").map(|entry| entry.path()),
                );
            } else if !(self.work.made(&next) && self.keep(&next)) {
                files.push(next);
            }
        }
        files.is_empty() || inside.is_some_and(|inside| self.has_goal && self.git_has_unchanged(inside, &files))
    }

    fn keep(&self, file: &Path) -> bool {
        let Ok(inside) = file.strip_prefix(self.folder) else { return true };
        let kept = self.keep_in.join(inside);
        let _ = fs::remove_file(&kept);
        let is_small = file.symlink_metadata().is_ok_and(|file| file.len() <= LARGEST_KEPT);
        !is_small
            || (kept.parent().is_some_and(|folder| disk::create_private_dir(folder).is_ok())
                && (fs::hard_link(file, &kept).is_ok() || fs::copy(file, &kept).is_ok()))
    }

    fn list(&self, options: &[&str], inside: &Path) -> Option<Vec<PathBuf>> {
        git::list(git::command(self.folder).env("GIT_LITERAL_PATHSPECS", "1").args(options).arg("--").arg(inside)).ok()
    }

    /// A cache, or build output that git ignores, with nothing tracked in it.
    fn is_rebuilt(&self, inside: &Path) -> bool {
        let is_output = |part: &Path| {
            let name = part.file_name().unwrap_or_default().to_string_lossy();
            let path = self.folder.join(part);
            let is_named_so = if path.is_dir() {
                (BUILD_FOLDERS.contains(&&*name) || name.ends_with(".egg-info")) && !holds_what_was_moved(&path)
            } else {
                BUILT_ENDINGS.iter().any(|ending| name.ends_with(ending))
            };
            is_cache(&self.folder.join(part))
                || (is_named_so
                    && git::output(git::command(self.folder).args(["check-ignore", "-q", "--"]).arg(part)).is_ok())
        };
        let mut parts = inside.ancestors().filter(|part| part.file_name().is_some());
        parts.any(is_output) && self.list(&["ls-files", "-z"], inside).is_none_or(|tracked| tracked.is_empty())
    }

    fn git_has_unchanged(&self, inside: &Path, files: &[PathBuf]) -> bool {
        let changed = self
            .list(&["--no-optional-locks", "diff", "-z", "--name-only", "--no-ext-diff", "--relative", "HEAD"], inside);
        // With `-v`, a file whose changes git has been told to overlook is marked otherwise than `H`.
        let tracked = self.list(&["ls-files", "-z", "-v"], inside);
        let (Some(changed), Some(tracked)) = (changed, tracked) else { return false };
        let tracked = tracked.iter().filter_map(|line| Some(Path::new(line.to_str()?.strip_prefix("H ")?)));
        let unchanged: HashSet<_> = tracked
            .filter(|file| !changed.iter().any(|changed| changed == file))
            .map(|file| self.folder.join(file))
            .collect();
        files.iter().all(|file| unchanged.contains(file))
    }
}

/// A move changes only a file's change time, so that is then well past both its others.
fn holds_what_was_moved(folder: &Path) -> bool {
    let was_moved = |file: fs::Metadata| {
        let written = file.modified().ok().max(file.created().ok()).map(|time| time + Duration::from_secs(1));
        (file.is_dir() || file.nlink() == 1) && change_time(&file) > written
    };
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten().take(MOST_FILES);
    entries.filter_map(|entry| entry.metadata().ok()).any(was_moved)
}
