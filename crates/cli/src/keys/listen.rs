//! The key `listen`.

use std::net::SocketAddr;

use serde_json::json;
use timewindow_config::{Checked, Node, Value};
use timewindow_serve::Server;

use crate::Failure;

/// An address and port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listen(pub SocketAddr);

impl Listen {
    /// Listens there.
    ///
    /// # Errors
    /// When the address is in use, or not this machine's.
    pub async fn bind(self) -> Result<Server, Failure> {
        Server::bind(self.0).await.map_err(|error| {
            Failure::failed(format_args!(
                "cannot listen on {}: {error}; set `listen` to a free address",
                self.0
            ))
        })
    }
}

impl Value for Listen {
    fn read(node: &Node) -> Checked<Self> {
        let word = node.as_word().unwrap_or_default().to_ascii_lowercase();
        let address: SocketAddr = word
            .replacen("localhost:", "127.0.0.1:", 1)
            .parse()
            .map_err(|_| {
                node.place().report(
                    "this is not an address and port",
                    "write one such as \"127.0.0.1:8081\" or \"[::]:8081\"",
                )
            })?;
        if !address.ip().is_loopback() {
            node.place()
                .note("the API has no TLS, so its token crosses the network in the clear");
        }
        Ok(Self(address))
    }

    fn schema() -> serde_json::Value {
        json!({ "type": "string", "examples": ["127.0.0.1:8081"] })
    }
}
