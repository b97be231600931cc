//! Landlock for files, signals and sockets, and seccomp for `--offline`. None of it needs a namespace.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::{FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use landlock::{ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope};
use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use tokio::process::Command;

use super::{Backend, FilePolicy, Network, Policy, Protection};
use crate::disk;

/// With one of these, root could read goalgate's environment or go round every rule: `CAP_DAC_READ_SEARCH`,
/// `CAP_SYS_MODULE`, `CAP_SYS_RAWIO`, `CAP_SYS_PTRACE`, `CAP_SYS_ADMIN`, `CAP_PERFMON` and `CAP_BPF`.
const DROPPED_CAPABILITIES: [libc::c_ulong; 7] = [2, 16, 17, 19, 21, 38, 39];

#[derive(Default)]
pub struct Landlock {
    rulesets: Mutex<HashMap<FilePolicy, (Arc<OwnedFd>, Surroundings)>>,
}

/// What a ruleset was made from. Its rules are on inodes, so it is made anew when this changes.
#[derive(PartialEq)]
struct Surroundings {
    hidden: Vec<PathBuf>,
    closed_sockets: Vec<PathBuf>,
    /// When each folder on the way to those last gained or lost an entry.
    modified: Vec<SystemTime>,
    /// The tree may have been deleted and cloned afresh.
    tree: Option<u64>,
}

impl Backend for Landlock {
    fn enforces(&self, protection: Protection) -> bool {
        const ASK_VERSION: libc::c_uint = 1;
        let since_version = match protection {
            // The first version forbids all moves between folders, which builds need.
            Protection::Files => 2,
            Protection::Truncation => 3,
            Protection::Signals => 6,
            Protection::Sockets => 9,
        };
        // SAFETY: with this flag the call takes no pointer and only reports a version.
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) >= since_version }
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
        let now = Surroundings::of(policy);
        let mut rulesets = self.rulesets.lock();
        if let Some((ruleset, _)) = rulesets.get(policy).filter(|(_, then)| *then == now) {
            return Ok(ruleset.clone());
        }
        let ruleset = build(policy, &now).map_err(io::Error::other)?;
        let ruleset = Arc::new(ruleset.ok_or_else(|| io::Error::other("Landlock gave no ruleset; try --no-sandbox"))?);
        rulesets.insert(policy.clone(), (ruleset.clone(), now));
        Ok(ruleset)
    }
}

impl Surroundings {
    fn of(policy: &FilePolicy) -> Self {
        let (hidden, closed_sockets) = (real(&policy.hidden), real(&policy.closed_sockets));
        let folders = above(hidden.iter().chain(&closed_sockets));
        let modified = folders.iter().filter_map(|folder| fs::metadata(folder).ok()?.modified().ok()).collect();
        let tree = policy.writable.first().and_then(|tree| Some(fs::metadata(tree).ok()?.ino()));
        Self { hidden, closed_sockets, modified, tree }
    }
}

/// Where those that exist really are.
fn real(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter(|path| path.exists()).filter_map(|path| path.canonicalize().ok()).collect()
}

fn above<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<&'a Path> {
    paths.flat_map(|path| path.ancestors().skip(1)).collect()
}

fn restrict(command: &mut Command, ruleset: Arc<OwnedFd>) {
    let restrict_self = move || {
        // SAFETY: no call takes a pointer, and the closure keeps the descriptor open.
        let failed = unsafe {
            // Only root has them to drop.
            for capability in DROPPED_CAPABILITIES {
                libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0);
            }
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                || libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) != 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: the closure makes system calls only; it takes no lock and doesn't allocate.
    unsafe { command.pre_exec(restrict_self) };
}

/// What the kernel doesn't know is left out, and [`Backend::enforces`] says so.
fn build(policy: &FilePolicy, now: &Surroundings) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let (read, connect) = (BitFlags::from(AccessFs::ReadFile), BitFlags::from(AccessFs::ResolveUnix));
    let all = AccessFs::from_write(ABI::V3) | read;
    // Making a device would reach the disk behind every rule.
    let write = all & !(AccessFs::MakeBlock | AccessFs::MakeChar) & AccessFs::from_all(ABI::V3);
    let any = |_: &fs::FileType| true;
    let mut grants = Vec::new();
    for folder in &policy.writable {
        // No new entry can be made in a folder that is granted piece by piece, which would cripple any other.
        let holds_home = policy.home.starts_with(folder) && !folder.ends_with("tmp");
        grants.push((all_but(folder, if holds_home { &now.hidden } else { &[] }, any), write));
    }
    grants.push(([all_but(Path::new("/"), &now.hidden, any), real(&policy.revealed)].concat(), read));
    grants.push((all_but(Path::new("/"), &now.closed_sockets, |kind| kind.is_dir() || kind.is_socket()), connect));

    let mut ruleset = Ruleset::default().handle_access(all | connect)?.scope(Scope::from_all(ABI::V6))?.create()?;
    for (paths, access) in grants {
        let open = |path| {
            rustix::fs::openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        };
        for opened in paths.iter().filter_map(|path| open(path).ok()) {
            ruleset = ruleset.add_rule(PathBeneath::new(opened, access))?;
        }
    }
    Ok(ruleset.into())
}

/// Landlock can only grant, so a path is closed by granting everything beside the way to it.
fn all_but(root: &Path, closed: &[PathBuf], is_wanted: impl Fn(&fs::FileType) -> bool) -> Vec<PathBuf> {
    let is_closed = |path: &Path| closed.iter().any(|closed| path.starts_with(closed));
    let mut on_the_way = above(closed.iter());
    on_the_way.retain(|folder| folder.starts_with(root) && !is_closed(folder));
    if on_the_way.is_empty() {
        return vec![root.to_owned()];
    }
    let entries = on_the_way.iter().flat_map(|folder| disk::entries(folder));
    let wanted = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink() && is_wanted(&kind)));
    wanted.map(|entry| entry.path()).filter(|path| !on_the_way.contains(path.as_path()) && !is_closed(path)).collect()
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
