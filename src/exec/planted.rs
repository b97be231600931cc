//! Files that make a program run outside the sandbox, and that no diff shows. A command's change to one is undone.
//!
//! Landlock can't close a file inside a writable folder, so they are compared before and after each command.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io, mem,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::LazyLock,
    time::SystemTime,
};

use regex_lite::Regex;

use crate::{disk, text, workspace::git};

const IN_THE_TREE: [&str; 4] = [".goalgate", ".claude/settings.json", ".claude/settings.local.json", ".mcp.json"];
const IN_A_GIT_DIRECTORY: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
const DEEPEST_FOLDER: usize = 4;
const LARGEST_FILE: u64 = 16 << 20;

/// A line of `git config --list` that starts a program, or says where to find one.
static STARTS_A_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(concat!(
        r"^(core\.(fsmonitor|hookspath|sshcommand|pager|editor|askpass|gitproxy|alternaterefscommand)|diff\.external|init\.templatedir",
        r"|(filter|pager|include|includeif|hook|sendemail|browser|man|protocol)\.[^\n]*",
        r"|[^\n]*(cmd|command|textconv|driver|helper|program|editor|tool\.[^\n]*\.path|uploadpack|receivepack|vcs|difffilter|hook))(\n|$)",
        r"|^(alias|submodule)\.[^\n]*\n\s*(!|.*(-c |--exec|-x ))",
    ))
});

#[derive(Clone, PartialEq)]
enum Content {
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

/// The watched files of one tree, as the user last left them.
pub struct Watch {
    tree: PathBuf,
    /// Where a displaced copy is kept.
    keep_in: PathBuf,
    known: BTreeMap<PathBuf, Content>,
    /// When git had last changed what is checked out, as of then.
    checked_out: Option<SystemTime>,
    /// When the stash had last changed.
    stashed: Option<SystemTime>,
    /// What the user has had in these files, which a command may bring back as `git stash pop` does.
    earlier: Vec<(PathBuf, Content)>,
    /// What was undone after a command that nobody waited for.
    pub untold: Vec<String>,
    /// Sandboxed commands that are running.
    running: usize,
}

fn git_directories(git: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    let is_one = git.join("HEAD").exists();
    found.extend(is_one.then(|| git.to_owned()));
    let nests = if is_one { vec![git.join("modules"), git.join("worktrees")] } else { vec![git.to_owned()] };
    for entry in nests.iter().filter(|_| depth > 0).flat_map(|nest| disk::entries(nest)) {
        git_directories(&entry.path(), depth - 1, found);
    }
}

fn read_into(files: &mut BTreeMap<PathBuf, Content>, path: &Path, depth: usize) {
    let Ok(metadata) = fs::symlink_metadata(path) else { return };
    if metadata.is_dir() {
        let is_live = |entry: &fs::DirEntry| !entry.file_name().as_encoded_bytes().ends_with(b".sample");
        disk::entries(path)
            .filter(|entry| depth > 0 && is_live(entry))
            .for_each(|entry| read_into(files, &entry.path(), depth - 1));
    } else if let Ok(target) = fs::read_link(path) {
        files.insert(path.to_owned(), Content::Link(target));
    } else if metadata.is_file() {
        let bytes = if metadata.len() <= LARGEST_FILE {
            fs::read(path).unwrap_or_default()
        } else {
            metadata.len().to_le_bytes().into()
        };
        files.insert(path.to_owned(), Content::File { bytes, mode: metadata.mode() });
    }
}

impl Watch {
    pub fn new(tree: &Path, keep_in: PathBuf) -> Self {
        Self {
            tree: tree.to_owned(),
            keep_in,
            known: BTreeMap::new(),
            checked_out: None,
            stashed: None,
            earlier: Vec::new(),
            untold: Vec::new(),
            running: 0,
        }
    }

    fn read(&self) -> BTreeMap<PathBuf, Content> {
        let mut paths = IN_THE_TREE.map(|name| self.tree.join(name)).to_vec();
        let mut directories = Vec::new();
        if let Some(git) = git::common_directory(&self.tree) {
            git_directories(&git, DEEPEST_FOLDER, &mut directories);
        }
        // A linked worktree's own `commondir` is written by `git worktree add`.
        let is_ours = |path: &PathBuf| !path.ends_with("commondir") || !path.iter().any(|part| part == "worktrees");
        paths.extend(directories.iter().flat_map(|git| IN_A_GIT_DIRECTORY.map(|name| git.join(name))).filter(is_ours));
        // Hooks that are kept elsewhere show in a diff, unless their folder ignores itself, as husky's does.
        let config =
            directories.first().and_then(|git| fs::read_to_string(git.join("config")).ok()).unwrap_or_default();
        let settings = config
            .lines()
            .filter_map(|line| line.split_once('='))
            .filter(|(name, _)| name.trim().eq_ignore_ascii_case("hooksPath"));
        paths.extend(settings.map(|(_, folder)| self.tree.join(folder.trim())).filter(|folder| {
            folder.join(".gitignore").exists() || self.known.contains_key(&folder.join(".gitignore"))
        }));
        let mut files = BTreeMap::new();
        for path in paths {
            read_into(&mut files, &path, DEEPEST_FOLDER);
        }
        files
    }

    /// When git last changed what is checked out.
    fn checked_out_at(&self) -> Option<SystemTime> {
        fs::metadata(git::own_directory(&self.tree)?.join("index")).ok()?.modified().ok()
    }

    fn stashed_at(&self) -> Option<SystemTime> {
        fs::metadata(git::common_directory(&self.tree)?.join("refs/stash")).ok()?.modified().ok()
    }

    /// Whether this is the user's own: what they had before, what `git stash` takes away, or their template's hook.
    fn is_the_users(&self, path: &Path, now: Option<&Content>) -> bool {
        let Some(now) = now else { return self.stashed_at() > self.stashed && !path.iter().any(|part| part == ".git") };
        let is_from_the_template = || {
            let template =
                git::output(git::command(Path::new("/")).args(["config", "--path", "init.templateDir"])).ok()?;
            let hook = Path::new(String::from_utf8_lossy(&template).trim()).join("hooks").join(path.file_name()?);
            Some(matches!(now, Content::File { bytes, .. } if *bytes == fs::read(hook).ok()?))
        };
        self.earlier.iter().any(|(known, content)| known == path && content == now)
            || is_from_the_template() == Some(true)
    }

    pub fn command_begins(&mut self) {
        if self.running == 0 {
            (self.known, self.checked_out, self.stashed) = (self.read(), self.checked_out_at(), self.stashed_at());
            let new: Vec<_> = self.known.clone().into_iter().filter(|file| !self.earlier.contains(file)).collect();
            self.earlier.extend(new);
        }
        self.running += 1;
    }

    /// The user has allowed a write to this file, which a job that ends later mustn't be blamed for.
    pub fn allow(&mut self, path: &Path) {
        if self.running > 0 {
            self.known.retain(|known, _| known != path);
            self.known.extend(self.read().into_iter().filter(|(found, _)| found == path));
        }
    }

    /// Undoes what has been planted, and says what that was.
    pub fn command_ends(&mut self) -> Vec<String> {
        self.running -= 1;
        let now = self.read();
        let mut changed: Vec<_> =
            now.keys().chain(self.known.keys()).filter(|path| now.get(*path) != self.known.get(*path)).collect();
        changed.sort();
        changed.dedup();
        let mut remarks = mem::take(&mut self.untold);
        for path in &changed {
            let name = path.strip_prefix(&self.tree).unwrap_or(path).display();
            match self.put_back(path, now.get(*path)) {
                Ok(None) => {}
                Ok(Some(kept)) => remarks.push(format!(
                    "{name} can make a program run outside the sandbox, so its change was undone{kept}."
                )),
                Err(error) => remarks.push(format!(
                    "{name} can make a program run outside the sandbox. It was changed, and can't be put back: {error}."
                )),
            }
        }
        if !changed.is_empty() {
            self.known = self.read();
        }
        remarks
    }

    /// `None` if the change is harmless. Otherwise, words that say where the displaced copy is.
    fn put_back(&self, path: &Path, now: Option<&Content>) -> io::Result<Option<String>> {
        let before = self.known.get(path);
        let is_git_config = path.file_stem().is_some_and(|stem| stem == "config")
            && !path.iter().any(|part| part == "hooks" || part == "workflows");
        // The whole repository, or the whole tree, may have been removed.
        let is_orphan = now.is_none() && path.ancestors().skip(1).take(2).all(|folder| !folder.exists());
        if is_orphan
            || self.is_checked_out(path, now)
            || self.is_the_users(path, now)
            || (is_git_config && now.is_none())
        {
            return Ok(None);
        }
        let planted = match now {
            Some(Content::File { bytes, .. }) if is_git_config => {
                let old = if let Some(Content::File { bytes, .. }) = before { programs_in(bytes)? } else { Vec::new() };
                let mut planted = programs_in(bytes)?;
                planted.retain(|setting| !old.contains(setting));
                if planted.is_empty() {
                    return Ok(None);
                }
                Some((planted, old))
            }
            _ => None,
        };
        let mut kept = String::new();
        if let Some(Content::File { bytes, .. }) = now {
            let name = format!("{:08x}-{}", fastrand::u32(..), path.file_name().unwrap_or_default().display());
            disk::write_private(&self.keep_in.join(&name), bytes)?;
            kept = format!("; the changed file is kept as {}", self.keep_in.join(name).display());
        }
        match planted {
            Some((planted, old)) => unset(path, &planted, &old)?,
            None => restore(path, before)?,
        }
        Ok(Some(kept))
    }

    /// Whether git has just made the file what the checked-out commit says that it is.
    fn is_checked_out(&self, path: &Path, now: Option<&Content>) -> bool {
        let Ok(inside) = path.strip_prefix(&self.tree) else { return false };
        if inside.starts_with(".git") || self.checked_out_at() == self.checked_out {
            return false;
        }
        let stored =
            git::output(git::command(&self.tree).args(["cat-file", "blob", &format!("HEAD:./{}", inside.display())]));
        match (now, stored) {
            (Some(Content::File { bytes, .. }), Ok(stored)) => {
                text::with_lf(&text::decode(bytes)) == text::with_lf(&text::decode(&stored))
            }
            (None, Err(_)) => {
                git::output(git::command(&self.tree).args(["log", "--all", "-1", "--format=%h", "--"]).arg(inside))
                    .is_ok_and(|log| !log.is_empty())
            }
            _ => false,
        }
    }
}

/// The settings in a git config that start a program, each as its name, a line end and its value.
fn programs_in(config: &[u8]) -> io::Result<Vec<String>> {
    let copy = tempfile::NamedTempFile::new()?;
    fs::write(&copy, config)?;
    let listing = git::output(
        git::command(Path::new("/")).args(["config", "--no-includes", "-z", "--list", "--file"]).arg(copy.path()),
    )?;
    Ok(String::from_utf8_lossy(&listing)
        .split('\0')
        .filter(|setting| STARTS_A_PROGRAM.is_match(setting) && !is_off(setting))
        .map(str::to_owned)
        .collect())
}

/// `core.editor = true` and its kin switch a program off.
fn is_off(setting: &str) -> bool {
    setting
        .split_once('\n')
        .is_some_and(|(name, value)| matches!(value, "" | "true" | "false" | "cat") && !name.ends_with("path"))
}

/// Gives these settings the values that they had, and leaves the rest of the file as it is.
fn unset(config: &Path, planted: &[String], old: &[String]) -> io::Result<()> {
    let edit = |arguments: &[&str]| {
        git::output(git::command(Path::new("/")).args(["config", "--file"]).arg(config).args(arguments))
    };
    let name_of = |setting: &String| setting.split('\n').next().unwrap_or_default().to_owned();
    let names: BTreeSet<_> = planted.iter().map(name_of).collect();
    // A lock that the command left would make git refuse.
    let _ = fs::remove_file(config.with_added_extension("lock"));
    for name in &names {
        edit(&["--unset-all", name])?;
    }
    let mut values =
        old.iter().filter_map(|setting| setting.split_once('\n')).filter(|(name, _)| names.contains(*name));
    values.try_for_each(|(name, value)| edit(&["--add", name, value]).map(drop))
}

fn restore(path: &Path, content: Option<&Content>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    if folder.exists() && folder.canonicalize()? != folder {
        return Err(io::Error::other("its folder is behind a link"));
    }
    let _ = fs::remove_file(path);
    match content {
        None if fs::symlink_metadata(path).is_ok_and(|left| !left.is_dir()) => {
            Err(io::Error::other("it can't be removed"))
        }
        None => Ok(()),
        Some(Content::Link(target)) => symlink(target, path),
        Some(Content::File { bytes, mode }) => {
            disk::write_keeping_mode(path, bytes)?;
            fs::set_permissions(path, fs::Permissions::from_mode(*mode))
        }
    }
}
