//! Leaves a tree as `verify` found it, though the checks write to it and the user may too.
//!
//! Nothing says who wrote a file. One that is written at both runs of the checks is taken for theirs, and put back.
//! Any other may be the user's, and stays. Either way the version that gives way is kept, and named.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{GateError, tracker::TrackedFiles};
use crate::{
    disk, text,
    workspace::{Difference, Edit, Purpose, SnapshotId, Snapshots, Version, is_lock_file},
};

pub struct Tidying {
    found: SnapshotId,
    kept_in: PathBuf,
    /// What was written while the baseline ran.
    at_base: Vec<Difference>,
}

fn switch<'a>(snapshots: &Snapshots, now: SnapshotId, edits: impl Iterator<Item = Edit<'a>>) -> io::Result<()> {
    let tidy = snapshots.store.write(Some(&now), edits)?;
    snapshots.plan_switch(now, tidy, Purpose::Tidy)?.finish().map(drop)
}

fn names<'a>(files: impl Iterator<Item = &'a Difference>) -> String {
    text::list(&files.map(|file| file.change().path).collect::<Vec<_>>(), 10)
}

impl Tidying {
    pub fn new(found: SnapshotId, kept_in: PathBuf) -> Self {
        Self { found, kept_in, at_base: Vec::new() }
    }

    fn keep<'a>(
        &self,
        snapshots: &Snapshots,
        folder: &str,
        files: impl Iterator<Item = (&'a Path, &'a Option<Version>)>,
    ) -> io::Result<()> {
        let mut objects = snapshots.store.objects()?;
        for (path, version) in
            files.filter_map(|(path, version)| Some((self.kept_in.join(folder).join(path), version.as_ref()?)))
        {
            path.parent().map_or(Ok(()), disk::create_private_dir)?;
            objects.copy(&version.object, &mut fs::File::create(path)?)?;
        }
        Ok(())
    }

    /// Sets aside all that was written meanwhile.
    pub fn after_baseline(&mut self, files: &mut TrackedFiles) -> Result<(), GateError> {
        let snapshots = files.snapshots()?;
        let now = snapshots.take()?;
        self.at_base = snapshots.store.differences(&self.found, &now)?;
        if !self.at_base.is_empty() {
            self.keep(snapshots, "written", self.at_base.iter().map(|file| (&*file.path, &file.after)))?;
            switch(snapshots, now, self.at_base.iter().map(Difference::undoing))?;
            files
                .record
                .change(|record| record.outputs.learn(&files.root, self.at_base.iter().map(|file| file.change().path)));
        }
        Ok(())
    }

    /// Returns what the user should be told.
    pub fn after_round(self, snapshots: &mut Snapshots) -> Result<Vec<String>, GateError> {
        let now = snapshots.take()?;
        let written = snapshots.store.differences(&self.found, &now)?;
        if written.is_empty() && self.at_base.is_empty() {
            return Ok(Vec::new());
        }
        // A conflict at the base leaves `NAME.edited-1`, which is a write to NAME.
        let is_in = |files: &[Difference], file: &Difference| {
            let is_copy = |copy: &Difference, of: &Difference| {
                copy.path.with_extension("") == of.path && copy.change().path.contains(".edited-")
            };
            files.iter().any(|other| other.path == file.path || is_copy(other, file) || is_copy(file, other))
        };
        let is_the_checks = |file: &Difference, other_run: &[Difference]| {
            is_in(other_run, file) || is_lock_file(&file.path) || file.after.is_none()
        };
        let (undone, staying): (Vec<_>, Vec<_>) = written.iter().partition(|file| is_the_checks(file, &self.at_base));
        let (dropped, returning): (Vec<_>, Vec<_>) =
            self.at_base.iter().partition(|file| is_the_checks(file, &written));
        self.keep(snapshots, "written-later", undone.iter().map(|file| (&*file.path, &file.after)))?;
        self.keep(snapshots, "found", staying.iter().chain(&returning).map(|file| (&*file.path, &file.before)))?;
        let returns = returning.iter().filter_map(|file| Some(Edit::Put(&file.path, file.after.as_ref()?)));
        switch(snapshots, now, undone.iter().map(|file| file.undoing()).chain(returns))?;

        let put_back = names(undone.iter().copied().chain(dropped.into_iter().filter(|file| !is_in(&written, file))));
        let left = names(staying.into_iter().chain(returning));
        let remarks = [
            ("Written while the checks ran, and put back", put_back),
            ("Written once while the checks ran, perhaps by you, and left so", left),
        ];
        let remarks = remarks.into_iter().filter(|(_, names)| !names.is_empty());
        Ok(remarks
            .map(|(what, names)| format!("{what}: {names}. The other versions are in {}.", self.kept_in.display()))
            .collect())
    }
}
