//! Opening connections: within the call's deadline, and only one where HTTP/2 can share it.
//!
//! A pool learns that a server speaks HTTP/2 only from a finished handshake. Left alone, it would
//! make one for each call of a burst, and then throw all but the first away.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::legacy::connect::Connection;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tower::BoxError;

/// How long a call waits for another's handshake, which may have hung.
const PATIENCE: Duration = Duration::from_secs(1);

/// Time enough for the pool to hand a new connection round. A call that gets it stops waiting.
const HANDOVER: Duration = Duration::from_millis(50);

tokio::task_local! {
    /// The call that is being polled, for the connector that it starts.
    pub(crate) static CALL: Call;
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) deadline: Instant,
    /// That of its origin, if that may speak HTTP/2. It is held during a handshake that others wait for.
    pub(crate) gate: Option<Arc<Mutex<Latest>>>,
}

/// What came of the latest handshake with an origin.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Latest {
    #[default]
    None,
    /// HTTP/2, at that time.
    Shared(Instant),
    /// HTTP/1, or no connection: each call makes its own.
    Unshared,
}

/// Gives the connector the call's own deadline. It is polled before the call's timer, so running
/// out of time while connecting is a failure to connect: nothing was sent.
pub(crate) fn for_call<T: Connection>(
    connecting: impl Future<Output = Result<T, BoxError>>,
) -> impl Future<Output = Result<T, BoxError>> {
    let call = CALL.try_get();
    async move {
        let connected = match call {
            Ok(Call {
                deadline,
                gate: Some(gate),
            }) => timeout_at(deadline, in_turn(&gate, connecting)).await,
            Ok(Call { deadline, .. }) => timeout_at(deadline, connecting).await,
            Err(_) => return connecting.await,
        };
        connected.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
    }
}

async fn in_turn<T: Connection>(
    gate: &Mutex<Latest>,
    connecting: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    let turn = timeout(PATIENCE, gate.lock()).await.ok();
    let turn = turn.filter(|latest| !matches!(**latest, Latest::Unshared));
    if let Some(&Latest::Shared(at)) = turn.as_deref() {
        sleep_until(at + HANDOVER).await;
    }
    // Once a call has another's connection, the pool moves its connector to a task of its own.
    CALL.try_with(|_| ())?;
    let connected = connecting.await;
    if let Some(mut latest) = turn.or_else(|| gate.try_lock().ok()) {
        *latest = match &connected {
            Ok(connection) if connection.connected().is_negotiated_h2() => {
                Latest::Shared(Instant::now())
            }
            _ => Latest::Unshared,
        };
    }
    connected
}
