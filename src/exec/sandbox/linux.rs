//! Landlock for files, and seccomp for `--offline`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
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

use super::{Backend, FilePolicy, Network, Policy};
use crate::disk;

/// The first version of Landlock forbids all moves between folders, which builds need.
const OLDEST_USABLE_ABI: libc::c_long = 2;

#[derive(Default)]
pub struct Landlock {
    rulesets: Mutex<HashMap<FilePolicy, Built>>,
}

struct Built {
    /// Opened once, so that a link put in a folder's place later leads nowhere.
    writable: Vec<PathFd>,
    /// The ruleset, and the state of the folders above the hidden ones when it was made.
    ruleset: Option<(Arc<OwnedFd>, Vec<SystemTime>)>,
}

impl Backend for Landlock {
    fn can_confine_files(&self) -> bool {
        const ASK_VERSION: libc::c_uint = 1;
        // SAFETY: with this flag the call takes no pointer and only reports a version.
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) >= OLDEST_USABLE_ABI }
    }

    fn launch(&self, program: &str, policy: &Policy) -> io::Result<Command> {
        let mut command = Command::new(program);
        if let Some(files) = &policy.files {
            restrict(&mut command, self.ruleset(files)?);
        }
        if policy.network == Network::Closed {
            cut_network(&mut command)?;
        }
        Ok(command)
    }
}

impl Landlock {
    fn ruleset(&self, policy: &FilePolicy) -> io::Result<Arc<OwnedFd>> {
        let mut rulesets = self.rulesets.lock();
        let built = rulesets.entry(policy.clone()).or_insert_with(|| Built {
            writable: policy.writable.iter().filter_map(|path| PathFd::new(path).ok()).collect(),
            ruleset: None,
        });
        let hidden: Vec<_> = policy.hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let above: BTreeSet<_> = hidden.iter().flat_map(|hidden| hidden.ancestors().skip(1)).collect();
        let state: Vec<_> = above.iter().filter_map(|folder| fs::metadata(folder).ok()?.modified().ok()).collect();
        if let Some((ruleset, _)) = built.ruleset.as_ref().filter(|(_, made_at)| *made_at == state) {
            return Ok(ruleset.clone());
        }
        let readable = [all_but(&hidden, &above), policy.revealed.clone()].concat();
        let ruleset = build(&built.writable, &readable).map_err(io::Error::other)?;
        let ruleset = Arc::new(ruleset.ok_or_else(|| io::Error::other("Landlock gave no ruleset; try --no-sandbox"))?);
        built.ruleset = Some((ruleset.clone(), state));
        Ok(ruleset)
    }
}

fn restrict(command: &mut Command, ruleset: Arc<OwnedFd>) {
    let restrict_self = move || {
        // SAFETY: neither call takes a pointer, and the closure keeps the descriptor open.
        let failed = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                || libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) != 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: the closure makes system calls only; it takes no lock and doesn't allocate.
    unsafe { command.pre_exec(restrict_self) };
}

fn build(writable: &[PathFd], readable: &[PathBuf]) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let read = BitFlags::from(AccessFs::ReadFile);
    let all = AccessFs::from_write(ABI::V3) | read;
    let mut ruleset = Ruleset::default().handle_access(all)?.create()?;
    // Making a device would reach the disk behind every rule.
    let granted = all & !(AccessFs::MakeBlock | AccessFs::MakeChar) & AccessFs::from_all(ABI::V3);
    for path in writable {
        ruleset = ruleset.add_rule(PathBeneath::new(path.as_fd(), granted))?;
    }
    for path in readable.iter().filter_map(|path| PathFd::new(path).ok()) {
        ruleset = ruleset.add_rule(PathBeneath::new(path, read))?;
    }
    Ok(ruleset.into())
}

/// Landlock can only grant, so a folder is hidden by granting everything beside the way to it.
fn all_but(hidden: &[PathBuf], above: &BTreeSet<&Path>) -> Vec<PathBuf> {
    if hidden.is_empty() {
        return vec!["/".into()];
    }
    let entries = above.iter().flat_map(|folder| disk::entries(folder));
    let real = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    real.map(|entry| entry.path()).filter(|path| !above.contains(path.as_path()) && !hidden.contains(path)).collect()
}

/// Landlock's network rules miss UDP on all but the newest kernels, so sockets are refused instead.
fn cut_network(command: &mut Command) -> io::Result<()> {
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
