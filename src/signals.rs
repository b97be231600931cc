//! The signals that ask goalgate to stop.

use std::{
    io, mem,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::future;
use tokio::signal::unix::{Signal, SignalKind, signal};

static IS_STOPPING: AtomicBool = AtomicBool::new(false);

/// Whether a signal has come, even if nobody has yet waited for it.
pub fn is_stopping() -> bool {
    IS_STOPPING.load(Relaxed)
}

pub struct Signals {
    stops: [Signal; 4],
    received: bool,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let mut lookout = Self::new()?;
        tokio::spawn(async move {
            lookout.stop().await;
            IS_STOPPING.store(true, Relaxed);
        });
        Self::new()
    }

    fn new() -> io::Result<Self> {
        // With a handler, a write past a file-size limit is an error to report and not a death.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let hangup = if is_ignored(libc::SIGHUP) { SignalKind::terminate() } else { SignalKind::hangup() };
        let stops = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::quit())?,
            signal(hangup)?,
        ];
        Ok(Self { stops, received: false })
    }

    pub async fn stop(&mut self) {
        future::select_all(self.stops.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        self.received = true;
    }

    /// For a Ctrl+C that was meant for another program.
    pub fn forget_interrupt(&mut self) -> io::Result<()> {
        self.stops[0] = signal(SignalKind::interrupt())?;
        Ok(())
    }

    pub fn was_told_to_stop(&self) -> bool {
        self.received
    }
}

/// Under `nohup`, a closed terminal must not end the run.
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: with no new action, sigaction only fills in `current`, for which zeroes are a valid start.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
