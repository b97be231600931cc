//! The commit that someone's work began from, as a snapshot.

use std::{
    io::{self, Seek, Write},
    path::{Path, PathBuf},
};

use super::{Edit, SnapshotId, Snapshots, git, scan::Stamp};

/// The merge base of `HEAD` and another commit.
#[derive(Clone, Debug)]
pub struct Base {
    pub commit: String,
    root: PathBuf,
}

impl Base {
    /// The error says what is wrong and how to put it right.
    pub fn find(root: &Path, reference: &str) -> Result<Self, String> {
        let ask = |arguments: &[&str]| git::line(git::command(root).args(arguments));
        let is_shallow = ask(&["rev-parse", "--is-shallow-repository"]).map_err(|error| {
            format!("the work is compared with a commit, so it must be in a git repository ({error})")
        })?;
        let remedy = |otherwise: &'static str| match is_shallow.as_str() {
            "true" => "this clone is shallow; run `git fetch --unshallow`, or check out with `fetch-depth: 0`",
            _ => otherwise,
        };
        let commit =
            ask(&["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{commit}}")]).map_err(|_| {
                format!("there is no commit {reference}: {}", remedy("name a branch, tag or commit with --base"))
            })?;
        let commit = ask(&["merge-base", &commit, "HEAD"])
            .map_err(|_| format!("HEAD and {reference} share no commit: {}", remedy("give another --base")))?;
        Ok(Self { commit, root: root.to_owned() })
    }

    /// Stores the tree as it was at this commit. `now` is the last snapshot, whose other files stay as they are.
    pub fn snapshot(&self, snapshots: &Snapshots, now: &SnapshotId) -> io::Result<SnapshotId> {
        let scratch = tempfile::tempdir()?;
        // An index of our own leaves the user's alone.
        let git = || {
            let mut git = git::command(&self.root);
            git.env("GIT_INDEX_FILE", scratch.path().join("index"));
            git
        };
        let list = |arguments: &[&str]| -> io::Result<Vec<PathBuf>> {
            let listing = git::list(git::command(&self.root).env("GIT_OPTIONAL_LOCKS", "0").args(arguments))?;
            // A name that ends in a slash is another repository.
            let names = listing.into_iter().filter(|name| !name.as_os_str().as_encoded_bytes().ends_with(b"/"));
            let is_ours = |path: &PathBuf| {
                snapshots.holds(path)
                    || Stamp::at(&self.root.join(path)).is_none()
                    || path.ancestors().any(|above| snapshots.holds(above))
            };
            Ok(names.filter(is_ours).collect())
        };
        let differing = |filter| {
            let options = ["-z", "--name-only", "--no-renames", "--relative", "--ignore-submodules", filter];
            list(&[&["diff-index"], &options[..], &[&self.commit]].concat())
        };
        let added =
            [differing("--diff-filter=A")?, list(&["ls-files", "-z", "--others", "--exclude-standard"])?].concat();
        let changed = differing("--diff-filter=a")?;

        // Git writes them out itself, with the line ends and filters of a real checkout.
        let mut names = tempfile::tempfile()?;
        changed.iter().try_for_each(|path| names.write_all(&[path.as_os_str().as_encoded_bytes(), b"\0"].concat()))?;
        names.rewind()?;
        let checkout = scratch.path().join("files");
        git::output(git().args(["read-tree", &self.commit]))?;
        git::output(
            git().args(["checkout-index", "-z", &format!("--prefix={}/", checkout.display()), "--stdin"]).stdin(names),
        )?;
        let inside = git::top(&self.root).and_then(|top| self.root.strip_prefix(top).ok()).unwrap_or(Path::new(""));
        let restored = changed.iter().filter_map(|path| {
            let source = checkout.join(inside).join(path);
            Some(Edit::Read { path, kind: Stamp::at(&source)?.kind, source })
        });
        snapshots.store.write(Some(now), added.iter().map(|path| Edit::Remove(path)).chain(restored))
    }
}
