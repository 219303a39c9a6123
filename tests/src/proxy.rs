//! A TCP proxy that counts round trips and injects faults.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, JoinSet};

use crate::host::{RUNTIME, listen};

/// A proxy to a loopback port, which lives until it is dropped.
///
/// A round trip begins whenever a client sends after it has been answered, or for the first time.
pub struct Proxy {
    port: u16,
    traffic: Arc<Mutex<Traffic>>,
    server: JoinHandle<()>,
}

/// What happens to a round trip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It goes through.
    None,
    /// It goes through after this long.
    Slow(Duration),
    /// The server never gets the request, and the connection stays open.
    Frozen,
    /// The server never gets the request, and the connection is reset.
    Reset,
    /// The server acts on the request, and the client never hears.
    ReplyLost,
}

struct Traffic {
    target: u16,
    plan: Box<dyn Fn(usize) -> Fault + Send>,
    connections: usize,
    round_trips: usize,
    bytes_returned: usize,
}

impl Proxy {
    /// Starts a proxy to `target`. `plan` gives the fault for each round trip, counted from 0 over
    /// all connections.
    pub fn start(target: u16, plan: impl Fn(usize) -> Fault + Send + 'static) -> Self {
        let (listener, port) = listen();
        let traffic = Arc::new(Mutex::new(Traffic {
            target,
            plan: Box::new(plan),
            connections: 0,
            round_trips: 0,
            bytes_returned: 0,
        }));
        let shared = Arc::clone(&traffic);
        let server = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                shared.lock().unwrap().connections += 1;
                connections.spawn(relay(client, Arc::clone(&shared)));
            }
        });
        Self {
            port,
            traffic,
            server,
        }
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Sends new connections to `target`, as a name does after a failover. Open ones stay.
    pub fn retarget(&self, target: u16) {
        self.traffic.lock().unwrap().target = target;
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.traffic.lock().unwrap().connections
    }

    /// How many round trips have begun.
    pub fn round_trips(&self) -> usize {
        self.traffic.lock().unwrap().round_trips
    }

    /// How much the server has sent.
    pub fn bytes_returned(&self) -> usize {
        self.traffic.lock().unwrap().bytes_returned
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn relay(mut client: TcpStream, traffic: Arc<Mutex<Traffic>>) -> io::Result<()> {
    let target = traffic.lock().unwrap().target;
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 1 << 20], vec![0; 1 << 20]);
    let (mut fault, mut answered) = (Fault::None, true);
    loop {
        tokio::select! {
            // The whole of a long request counts as one, even if the server answers its start.
            biased;
            read = client.read(&mut request) => {
                let length @ 1.. = read? else { return Ok(()) };
                if std::mem::take(&mut answered) {
                    let mut traffic = traffic.lock().unwrap();
                    fault = (traffic.plan)(traffic.round_trips);
                    traffic.round_trips += 1;
                }
                match fault {
                    Fault::Frozen => continue,
                    Fault::Reset => return client.set_zero_linger(),
                    Fault::Slow(delay) => {
                        fault = Fault::None;
                        tokio::time::sleep(delay).await;
                    }
                    Fault::None | Fault::ReplyLost => {}
                }
                server.write_all(&request[..length]).await?;
            }
            read = server.read(&mut reply) => {
                let length @ 1.. = read? else { return Ok(()) };
                traffic.lock().unwrap().bytes_returned += length;
                if fault != Fault::ReplyLost {
                    answered = true;
                    client.write_all(&reply[..length]).await?;
                }
            }
        }
    }
}
