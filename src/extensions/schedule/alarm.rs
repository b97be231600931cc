//! Sleeping until a time of day. An ordinary timer stands still while the machine is suspended.

use std::time::Duration;

use jiff::Timestamp;

/// With no time, it never rings.
pub async fn ring_at(time: Option<Timestamp>) {
    let Some(time) = time else { return std::future::pending().await };
    #[cfg(target_os = "linux")]
    if by_the_wall_clock(time).await.is_ok() {
        return;
    }
    tokio::time::sleep(Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default()).await;
}

#[cfg(target_os = "linux")]
async fn by_the_wall_clock(time: Timestamp) -> std::io::Result<()> {
    use rustix::time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
    };
    use tokio::io::{Interest, unix::AsyncFd};

    let timer = timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
    // A time of zero would disarm the timer.
    let it_value = Timespec { tv_sec: time.as_second().max(1), tv_nsec: time.subsec_nanosecond().into() };
    timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &Itimerspec { it_interval: Timespec::default(), it_value })?;
    // SAFETY: the descriptor is owned by what is registered, so it stays open and the same until that is dropped.
    let timer = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }?;
    timer.readable().await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_never_rings_early_and_rings_for_a_time_that_is_past() {
        let soon = Timestamp::now() + Duration::from_millis(30);
        ring_at(Some(soon)).await;
        assert!(Timestamp::now() >= soon);
        ring_at(Some(Timestamp::UNIX_EPOCH)).await;
    }
}
