//! Landlock for files, and seccomp for `--offline`.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use landlock::{ABI, Access, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr};
use parking_lot::Mutex;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use tokio::process::Command;

use super::paths;
use crate::{config::Dirs, disk, workspace::git};

/// The first version of Landlock forbids all moves between folders, which builds need.
const OLDEST_USABLE_ABI: libc::c_long = 2;

pub fn is_available() -> bool {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call takes no pointer and only reports a version.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) >= OLDEST_USABLE_ABI }
}

pub struct Rules {
    dirs: Dirs,
    extra: Vec<PathBuf>,
    by_folder: Mutex<HashMap<PathBuf, Built>>,
}

struct Built {
    /// Opened once, so that a link put in a folder's place later leads nowhere.
    writable: Vec<PathFd>,
    /// The ruleset, and the state of the folders above the config folder when it was made.
    ruleset: Option<(Arc<OwnedFd>, Vec<SystemTime>)>,
}

impl Rules {
    pub fn new(dirs: Dirs, extra: Vec<PathBuf>) -> Self {
        Self { dirs, extra, by_folder: Mutex::default() }
    }

    pub fn confine(&self, command: &mut Command, folder: &Path) -> io::Result<()> {
        command.envs(paths::pnpm_hints(&self.dirs.home, folder));
        let ruleset = self.ruleset(folder)?;
        let restrict = move || {
            // SAFETY: neither call takes a pointer, and the closure keeps the descriptor open.
            let failed = unsafe {
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                    || libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) != 0
            };
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: the closure makes system calls only; it takes no lock and doesn't allocate.
        unsafe { command.pre_exec(restrict) };
        Ok(())
    }

    fn ruleset(&self, folder: &Path) -> io::Result<Arc<OwnedFd>> {
        let mut by_folder = self.by_folder.lock();
        let built = by_folder.entry(folder.to_owned()).or_insert_with(|| {
            let own = [Some(folder.to_owned()), git::common_directory(folder)].into_iter().flatten();
            let all = own.chain(self.extra.iter().cloned()).chain(paths::shared(&self.dirs.home));
            Built { writable: all.filter_map(|path| PathFd::new(path).ok()).collect(), ruleset: None }
        });
        let hidden = self.dirs.config.canonicalize().ok();
        let above = hidden.iter().flat_map(|hidden| hidden.ancestors().skip(1));
        let state: Vec<_> = above.filter_map(|folder| fs::metadata(folder).ok()?.modified().ok()).collect();
        if let Some((ruleset, _)) = built.ruleset.as_ref().filter(|(_, made_at)| *made_at == state) {
            return Ok(ruleset.clone());
        }
        let ruleset = build(&built.writable, hidden.as_deref()).map_err(io::Error::other)?;
        let ruleset = Arc::new(ruleset.ok_or_else(|| io::Error::other("Landlock gave no ruleset; try --no-sandbox"))?);
        built.ruleset = Some((ruleset.clone(), state));
        Ok(ruleset)
    }
}

fn build(writable: &[PathFd], hidden: Option<&Path>) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let read = BitFlags::from(AccessFs::ReadFile);
    let all = AccessFs::from_write(ABI::V3) | read;
    let mut ruleset = Ruleset::default().handle_access(all)?.create()?;
    // Making a device would reach the disk behind every rule.
    let granted = all & !(AccessFs::MakeBlock | AccessFs::MakeChar) & AccessFs::from_all(ABI::V3);
    for path in writable {
        ruleset = ruleset.add_rule(PathBeneath::new(path.as_fd(), granted))?;
    }
    for path in all_but(hidden).into_iter().filter_map(|path| PathFd::new(path).ok()) {
        ruleset = ruleset.add_rule(PathBeneath::new(path, read))?;
    }
    Ok(ruleset.into())
}

/// Landlock can only grant, so a folder is hidden by granting everything beside the way to it.
/// Its skills stay readable, since they may bring scripts.
fn all_but(hidden: Option<&Path>) -> Vec<PathBuf> {
    let Some(hidden) = hidden else { return vec!["/".into()] };
    let entries = hidden.ancestors().skip(1).flat_map(disk::entries);
    let real = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    real.map(|entry| entry.path()).filter(|path| !hidden.starts_with(path)).chain([hidden.join("skills")]).collect()
}

/// Landlock's network rules miss UDP on all but the newest kernels, so sockets are refused instead.
pub fn cut_network(command: &mut Command) -> io::Result<()> {
    let compile = || -> Result<BpfProgram, seccompiler::BackendError> {
        let not_local = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
        let calls =
            [(libc::SYS_socket, vec![SeccompRule::new(vec![not_local])?]), (libc::SYS_io_uring_setup, Vec::new())];
        let refusal = SeccompAction::Errno(libc::ENETUNREACH as u32);
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(BTreeMap::from(calls), SeccompAction::Allow, refusal, architecture)?.try_into()
    };
    let program = compile().map_err(io::Error::other)?;
    // SAFETY: applying a compiled filter makes system calls only.
    unsafe { command.pre_exec(move || seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error())) };
    Ok(())
}
