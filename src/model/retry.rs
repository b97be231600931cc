//! Rides out an outage or a usage limit, and moves to the fallback model after an overload or a refusal.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Charge, ErrorKind, Model, ModelError, Observer, Progress, Reply, Request, StopReason, Wait};
use crate::text;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(32);
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// The longest that a usage limit is waited out.
const LONG_PATIENCE: Duration = Duration::from_secs(12 * 60 * 60);
/// For a server that has never answered, which is more likely a wrong address than an outage.
const FEW_TRIES: u32 = 3;

pub struct Retrying {
    primary: Arc<dyn Model>,
    fallback: Option<Arc<dyn Model>>,
    /// Shared by the models of one server.
    server_seen: Arc<AtomicBool>,
    switched: AtomicBool,
}

impl Retrying {
    pub fn new(primary: Arc<dyn Model>, fallback: Option<Arc<dyn Model>>, server_seen: Arc<AtomicBool>) -> Self {
        Self { primary, fallback, server_seen, switched: AtomicBool::new(false) }
    }

    fn current(&self) -> &dyn Model {
        match &self.fallback {
            Some(fallback) if self.switched.load(Relaxed) => &**fallback,
            _ => &*self.primary,
        }
    }

    /// Returns whether the fallback has taken over just now.
    async fn switch(&self, why: &'static str, observer: &dyn Observer) -> bool {
        let is_new = self.fallback.is_some() && !self.switched.swap(true, Relaxed);
        if is_new {
            observer.notice(Progress::Switched { model: self.id().to_owned(), why }).await;
        }
        is_new
    }

    /// How long to wait after `tries` failures. The error is the one to give up with.
    fn delay(
        &self,
        error: &ModelError,
        tries: u32,
        waited: Duration,
        observer: &dyn Observer,
    ) -> Result<Duration, ModelError> {
        let persistent = match error.kind {
            ErrorKind::RateLimited | ErrorKind::Overloaded | ErrorKind::Transient => self.server_seen.load(Relaxed),
            ErrorKind::Malformed => false,
            _ => return Err(error.clone()),
        };
        if waited >= PATIENCE || (!persistent && tries >= FEW_TRIES) {
            return Err(error.clone());
        }
        let Some(delay) = error.retry_after else {
            let backoff = (FIRST_DELAY * 2u32.pow((tries - 1).min(8))).min(LONGEST_DELAY);
            return Ok(backoff.mul_f64(1.0 - fastrand::f64() / 4.0));
        };
        let kind = match observer.may_wait(delay) {
            Wait::Briefly if delay <= PATIENCE => return Ok(delay),
            Wait::Patiently if delay <= LONG_PATIENCE => return Ok(delay),
            Wait::Briefly | Wait::Patiently => error.kind,
            Wait::OverBudget => ErrorKind::OverBudget,
        };
        Err(ModelError::new(kind, format!("{error} (it resets {})", text::time_from_now(delay))))
    }
}

#[async_trait]
impl Model for Retrying {
    fn id(&self) -> &str {
        self.current().id()
    }

    fn begin_query(&self) {
        self.switched.store(false, Relaxed);
    }

    async fn complete(&self, request: &Request<'_>, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let mut first_failure = None;
        let mut tries = 0;
        let mut overloads = 0;
        loop {
            let mut error = match self.current().complete(request, observer).await {
                Ok(reply) => {
                    tracing::debug!(stop = ?reply.stop, usage = ?reply.usage, "reply: {}", serde_json::json!(reply.content));
                    self.server_seen.store(true, Relaxed);
                    if !matches!(reply.stop, StopReason::Refused(_))
                        || !self.switch("declined to answer", observer).await
                    {
                        return Ok(reply);
                    }
                    if !observer.charge(reply.charge(request)) {
                        return Err(ModelError::new(ErrorKind::OverBudget, "it declined to answer"));
                    }
                    continue;
                }
                Err(error) => error,
            };
            tracing::warn!(model = self.id(), kind = ?error.kind, "failed: {error}");
            if let Some(usage) = error.usage.take() {
                let failed = Charge { model: self.id().to_owned(), usage: usage.or_estimate(request, &[]) };
                if !observer.charge(failed) {
                    return Err(ModelError { kind: ErrorKind::OverBudget, ..error });
                }
            }
            self.server_seen.fetch_or(matches!(error.kind, ErrorKind::RateLimited | ErrorKind::Overloaded), Relaxed);
            tries += 1;
            overloads = if error.kind == ErrorKind::Overloaded { overloads + 1 } else { 0 };
            if overloads >= 2 && self.switch("is overloaded", observer).await {
                continue;
            }
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            let delay = self.delay(&error, tries, waited, observer)?;
            // A limit that is waited out is no outage, so it doesn't use up the patience for one.
            first_failure.take_if(|_| delay > LONGEST_DELAY && observer.may_wait(delay) == Wait::Patiently);
            observer.notice(Progress::Retrying { delay, reason: error.message }).await;
            tokio::time::sleep(delay).await;
            observer.notice(Progress::Retried).await;
        }
    }

    async fn window(&self) -> Option<u32> {
        self.primary.window().await
    }

    async fn siblings(&self) -> Vec<String> {
        self.primary.siblings().await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use super::*;

    struct Failing(ErrorKind, AtomicU32);

    #[async_trait]
    impl Model for Failing {
        fn id(&self) -> &str {
            "failing"
        }

        async fn complete(&self, _: &Request<'_>, _: &dyn Observer) -> Result<Reply, ModelError> {
            self.1.fetch_add(1, Relaxed);
            Err(ModelError::new(self.0, "no"))
        }
    }

    /// Tries, and whole minutes on the paused clock.
    async fn give_up(kind: ErrorKind, seen: bool) -> (u32, u64) {
        let model = Arc::new(Failing(kind, AtomicU32::new(0)));
        let start = Instant::now();
        let request = Request::new("", &[], 1);
        Retrying::new(model.clone(), None, Arc::new(seen.into())).complete(&request, &()).await.unwrap_err();
        (model.1.load(Relaxed), start.elapsed().as_secs() / 60)
    }

    #[tokio::test(start_paused = true)]
    async fn patience_is_for_a_server_known_to_be_there() {
        assert_eq!(give_up(ErrorKind::Transient, false).await, (3, 0));
        assert_eq!(give_up(ErrorKind::Transient, true).await.1, 15);
        assert_eq!(give_up(ErrorKind::RateLimited, false).await.1, 15);
        assert_eq!(give_up(ErrorKind::Malformed, true).await, (3, 0));
        assert_eq!(give_up(ErrorKind::Fatal, true).await, (1, 0));
    }
}
