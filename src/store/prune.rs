//! Keeps what sessions leave behind within bounds.

use std::{collections::BTreeMap, fs, io, mem, os::unix::fs::MetadataExt, path::Path, time::Duration};

use super::{LogReader, SessionDir, sessions::children};
use crate::{
    config::Dirs,
    protocol::Event,
    workspace::{SnapshotStore, Snapshots},
};

/// For the spilled outputs and snapshots of all sessions together.
const EXTRAS_CAP: u64 = 2 << 30;
const INTERVAL: Duration = Duration::from_secs(3600);

/// Keeps outputs and snapshots under their cap, looking at most once an hour.
pub fn prune_now_and_then(dirs: &Dirs) {
    let marker = dirs.data.join("pruned");
    let age = fs::metadata(&marker).and_then(|marker| marker.modified()).ok().and_then(|time| time.elapsed().ok());
    if age.is_none_or(|age| age > INTERVAL) && fs::write(marker, "").is_ok() {
        prune(dirs, EXTRAS_CAP);
    }
}

/// A project's snapshot store, as pruning sees it.
#[derive(Default)]
struct SharedStore {
    sessions: u64,
    bytes: u64,
    has_lost_a_session: bool,
}

/// The oldest go first. A conversation, an open session, an active goal and the newest undo lose nothing.
fn prune(dirs: &Dirs, cap: u64) {
    let sessions = SessionDir::list(dirs, None);
    let mut stores = BTreeMap::<&Path, SharedStore>::new();
    for session in sessions.iter().filter(|session| session.goals().exists()) {
        let project = session.project_data();
        let measure =
            || SharedStore { bytes: size_of(SnapshotStore::of_project(project).folder()), ..SharedStore::default() };
        stores.entry(project).or_insert_with(measure).sessions += 1;
    }
    let (mut total, mut is_over, mut has_passed_newest_undo) = (0, false, false);
    for session in &sessions {
        let store = stores.get_mut(session.project_data()).filter(|_| session.goals().exists());
        let extras = [session.outputs(), session.goals()];
        let share_of_store = store.as_ref().map_or(0, |store| store.bytes / store.sessions);
        let size = share_of_store + extras.iter().map(|path| size_of(path)).sum::<u64>();
        let holds_newest_undo = session.goals().exists() && !mem::replace(&mut has_passed_newest_undo, true);
        // Once one has gone, so do all that are older.
        is_over |= total + size > cap && !holds_newest_undo;
        if size == 0 || !is_over || holds_newest_undo || session.is_live() || may_have_active_goal(session) {
            total += size;
            continue;
        }
        for path in extras {
            let _ = fs::remove_dir_all(path);
        }
        if let Some(store) = store {
            store.has_lost_a_session = true;
        }
    }
    for (project, store) in stores {
        if store.has_lost_a_session || SnapshotStore::of_project(project).is_fragmented() {
            let _ = compact_snapshots(project);
        }
    }
}

fn may_have_active_goal(session: &SessionDir) -> bool {
    let mut is_active = false;
    let follow = |event: &Event| {
        if let Event::GoalStatus(goal) = event {
            is_active = goal.phase.is_active();
        }
    };
    LogReader::open(session).and_then(|mut log| log.catch_up(follow)).is_err() || is_active
}

/// For a project that may have no session, whose store nothing else would look after.
pub fn prune_snapshots(project_data: &Path) {
    if !project_data.join("sessions").exists() || SnapshotStore::of_project(project_data).is_fragmented() {
        let _ = compact_snapshots(project_data);
    }
}

/// Drops the snapshots that none of a project's goals wants, whether it was set in a session or on a bare gate.
pub(super) fn compact_snapshots(project_data: &Path) -> io::Result<()> {
    let store = SnapshotStore::of_project(project_data);
    if !store.folder().exists() {
        return Ok(());
    }
    let owners = children(&project_data.join("sessions")).chain([project_data.to_owned()]);
    let goals = owners.flat_map(|owner| children(&owner.join("goals")));
    store.compact(|| goals.flat_map(|goal| Snapshots::wanted_by(&goal)).collect())
}

fn size_of(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        // What is shared with the user's repository takes no room of its own.
        Ok(entry) if entry.is_file() && entry.nlink() > 1 => 0,
        Ok(entry) if entry.is_dir() => children(path).map(|child| size_of(&child)).sum(),
        Ok(entry) => entry.len(),
        Err(_) => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        disk,
        goal::{GoalState, Phase},
        store::Log,
    };

    #[test]
    fn pruning_spares_conversations_and_active_goals() {
        let root = tempfile::tempdir().unwrap();
        let dirs = Dirs { home: root.path().into(), config: root.path().into(), data: root.path().into() };
        let sessions = [Phase::Paused, Phase::Achieved].map(|phase| {
            let session = SessionDir::new(&dirs, root.path());
            let event = Event::GoalStatus(GoalState { phase, ..GoalState::default() });
            Log::new(session.clone(), root.path()).append(&serde_json::to_string(&event).unwrap());
            disk::write_private(&session.new_output(), "big").unwrap();
            session
        });
        prune(&dirs, 0);
        assert_eq!(
            sessions.map(|session| (session.log().exists(), session.outputs().exists())),
            [(true, true), (true, false)]
        );
    }
}
