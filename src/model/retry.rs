//! Rides out an outage, and moves to the fallback model under overload.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Charge, ErrorKind, Model, ModelError, Observer, Progress, Reply, Request};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(32);
const PATIENCE: Duration = Duration::from_secs(15 * 60);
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

    /// How long to wait after `tries` failures, or `None` to give up.
    fn delay(&self, error: &ModelError, tries: u32, waited: Duration) -> Option<Duration> {
        let persistent = match error.kind {
            ErrorKind::RateLimited | ErrorKind::Overloaded | ErrorKind::Transient => self.server_seen.load(Relaxed),
            ErrorKind::Malformed => false,
            ErrorKind::Overflow { .. } | ErrorKind::StaleThinking | ErrorKind::OverBudget | ErrorKind::Fatal => {
                return None;
            }
        };
        let backoff = (FIRST_DELAY * 2u32.pow((tries - 1).min(8))).min(LONGEST_DELAY);
        let delay = error.retry_after.unwrap_or_else(|| backoff.mul_f64(1.0 - fastrand::f64() / 4.0));
        (waited < PATIENCE && delay <= PATIENCE && (persistent || tries < FEW_TRIES)).then_some(delay)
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
                    return Ok(reply);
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
            if overloads >= 2 && self.fallback.is_some() && !self.switched.swap(true, Relaxed) {
                observer.notice(Progress::Switched { model: self.id().to_owned() }).await;
                continue;
            }
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            let Some(delay) = self.delay(&error, tries, waited) else { return Err(error) };
            observer.notice(Progress::Retrying { delay, reason: error.message }).await;
            tokio::time::sleep(delay).await;
            observer.notice(Progress::Retried).await;
        }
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
        let request = Request { system: "", tools: &[], messages: &[], max_tokens: 1, schema: None };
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
