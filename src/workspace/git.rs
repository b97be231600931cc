//! The user's own repositories.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use crate::{disk, text};

/// The top of the repository that `folder` is in.
pub fn top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|top| fs::symlink_metadata(top.join(".git")).is_ok())
}

fn follow(file: &Path, base: &Path) -> Option<PathBuf> {
    base.join(disk::read_optional(file).ok()??.trim().trim_start_matches("gitdir: ")).canonicalize().ok()
}

/// Where `HEAD` and the index are. For a linked worktree or a submodule, `.git` only points there.
pub fn own_directory(folder: &Path) -> Option<PathBuf> {
    let top = top(folder)?;
    follow(&top.join(".git"), top).or(Some(top.join(".git")))
}

/// Where objects, hooks and config are. A command can rewrite `.git`, so it is believed only if the other end agrees.
pub fn common_directory(folder: &Path) -> Option<PathBuf> {
    let top = top(folder)?;
    let own = own_directory(folder)?;
    let marker = top.join(".git");
    let is_module_of = |outer| own.strip_prefix(outer).is_ok_and(|inside| inside.iter().any(|part| part == "modules"));
    let is_submodule = top.parent().and_then(common_directory).is_some_and(is_module_of);
    if is_submodule || fs::symlink_metadata(&marker).ok()?.is_dir() {
        return Some(own);
    }
    let is_worktree = follow(&own.join("gitdir"), &own) == Some(marker);
    let common = own.parent().filter(|parent| is_worktree && parent.ends_with("worktrees"))?.parent()?;
    common.join("objects").is_dir().then(|| common.to_owned())
}

/// The branch that is checked out, read without starting git.
pub fn branch(folder: &Path) -> Option<String> {
    let head = disk::read_optional(&own_directory(folder)?.join("HEAD")).ok()??;
    Some(head.trim().strip_prefix("ref: refs/heads/").unwrap_or(text::head(&head, 7)).to_owned())
}

/// Git, with no hook or monitor that the repository's configuration could make it run.
pub fn command(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder).args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]).stdin(Stdio::null());
    // The repository may be another user's, as in a container.
    git.args(["-c", "safe.directory=*"]);
    git
}

/// A git command's output, or its complaint as an error.
pub fn output(git: &mut Command) -> io::Result<Vec<u8>> {
    checked(git.output().map_err(explain_missing)?)
}

pub fn checked(output: Output) -> io::Result<Vec<u8>> {
    let complaint = || io::Error::other(format!("git: {}", text::brief(&String::from_utf8_lossy(&output.stderr), 400)));
    if output.status.success() { Ok(output.stdout) } else { Err(complaint()) }
}

pub fn explain_missing(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::NotFound { io::Error::other("git is not on PATH") } else { error }
}

/// The id of the commit that is checked out.
pub fn head(folder: &Path) -> Option<String> {
    top(folder)?;
    line(command(folder).args(["rev-parse", "--verify", "HEAD"])).ok()
}

/// The one line that a git command prints.
pub fn line(git: &mut Command) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&output(git)?).trim().to_owned())
}

/// The paths that a git command with `-z` prints.
pub fn list(git: &mut Command) -> io::Result<Vec<PathBuf>> {
    Ok(output(git)?.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(super::scan::path_from).collect())
}

/// A line for each file that isn't committed. It is refused where the repository's own settings could make git run a
/// program, since this isn't sandboxed.
pub fn uncommitted(folder: &Path) -> io::Result<Vec<String>> {
    let (common, own) = common_directory(folder).zip(own_directory(folder)).ok_or(io::ErrorKind::NotFound)?;
    for file in [common.join("config"), own.join("config.worktree")] {
        let settings = disk::read_optional(&file)?.unwrap_or_default().to_lowercase();
        if ["[filter", "[include", "promisor", "partialclone"].iter().any(|word| settings.contains(word)) {
            return Err(io::Error::other("its settings name a program"));
        }
    }
    let mut status = command(folder);
    status.args(["--no-optional-locks", "-c", "core.quotePath=false", "-c", "color.status=false"]);
    let lines = line(status.args(["status", "--short", "--no-branch", "--no-renames", "--ignore-submodules"]))?;
    Ok(lines.lines().map(|line| text::brief(line, 200)).collect())
}
