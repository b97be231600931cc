//! Switches the tree for the length of a check, and back.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    Difference, Objects, Switch, Version, git,
    scan::{Kind, Stamp},
    switch::{Applied, free_name_beside},
};
use crate::disk;

/// A tree that is switched. It is switched back when this is dropped, or after a kill by [`Switch::recover`].
pub struct Detour {
    /// `None` once it has ended.
    switch: Option<Switch>,
    /// Files that had changed before they could be switched.
    untouched: Vec<PathBuf>,
}

impl Detour {
    pub fn begin(switch: Switch) -> io::Result<Self> {
        let applied = switch.apply(&switch.plan.from, &switch.plan.to);
        let mut detour = Self::resume(switch);
        let Applied { spared, failure } = applied?;
        detour.untouched = spared.into_iter().map(|file| file.path).collect();
        match (failure, detour.untouched.first()) {
            (Some(error), _) => Err(error),
            (None, Some(path)) => Err(io::Error::other(format!("{} keeps changing", path.display()))),
            (None, None) => Ok(detour),
        }
    }

    pub(super) fn resume(switch: Switch) -> Self {
        Self { switch: Some(switch), untouched: Vec::new() }
    }

    /// Switches back, and says what became of any file that was edited meanwhile. On an error the journal stays.
    pub fn end(&mut self) -> io::Result<Vec<String>> {
        let Some(switch) = self.switch.take() else { return Ok(Vec::new()) };
        let Applied { mut spared, failure } = switch.apply(&switch.plan.to, &switch.plan.from)?;
        spared.retain(|file| !self.untouched.contains(&file.path));
        let mut remarks = Vec::new();
        for file in &spared {
            remarks.extend(reconcile(&switch, file, &mut switch.plan.store.objects()?)?);
        }
        failure.map_or_else(|| switch.close().map(|()| remarks), Err)
    }
}

impl Drop for Detour {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// Someone edited the older file that stood in. Their edit is carried over to the real one, or else kept beside it.
fn reconcile(switch: &Switch, file: &Difference, objects: &mut Objects) -> io::Result<Option<String>> {
    let path = switch.layout.locate(&file.path);
    let name = file.path.display();
    let Some(real) = &file.after else {
        return Ok(Some(format!("{name} was edited while it stood in, so it is left there.")));
    };
    let remark = if fs::symlink_metadata(&path).is_err() {
        format!("{name} was deleted while the files were switched, and is back.")
    } else if let Some(merged) = merge(&path, file.before.as_ref(), real, objects)? {
        disk::write_keeping_mode(&path, &merged)?;
        return Ok(Some(format!("{name} was edited while the files were switched; the edit is merged in.")));
    } else {
        let beside = free_name_beside(&path, "edited");
        fs::rename(&path, &beside)?;
        format!("{name} was edited while the files were switched; that version is kept as {}.", beside.display())
    };
    switch.write(&file.path, real, &switch.plan.from.1, objects)?;
    Ok(Some(remark))
}

/// `real`, with the edit that turned `stand_in` into what is at `path`; `None` if the two conflict.
fn merge(
    path: &Path,
    stand_in: Option<&Version>,
    real: &Version,
    objects: &mut Objects,
) -> io::Result<Option<Vec<u8>>> {
    let is_file = Stamp::at(path).is_some_and(|stamp| stamp.kind != Kind::Link) && real.kind != Kind::Link;
    let Some(stand_in) = stand_in.filter(|_| is_file) else { return Ok(None) };
    let (base, real, edited) = (objects.read(&stand_in.object)?, objects.read(&real.object)?, fs::read(path)?);
    // Git takes lines that are added next to a changed one for a conflict.
    if let Some(added) = edited.strip_prefix(&base[..]).filter(|_| real.ends_with(b"\n")) {
        return Ok(Some(if real.ends_with(added) { real } else { [&real, added].concat() }));
    }
    let scratch = tempfile::tempdir()?;
    for (name, content) in [("real", &real), ("base", &base), ("edited", &edited)] {
        fs::write(scratch.path().join(name), content)?;
    }
    Ok(git::output(git::command(scratch.path()).args(["merge-file", "-p", "real", "base", "edited"])).ok())
}
