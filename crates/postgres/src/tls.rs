//! Connecting as each of libpq's `sslmode` values asks.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use timewindow_http::tls;
use tokio::task::JoinHandle;
use tokio_postgres::Client;
use tokio_postgres::config::SslMode as Wire;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Address, SslMode};
use super::describe;

/// A connection, which ends when this is dropped.
pub struct Session {
    pub(super) client: Client,
    _connection: Closer,
}

/// Connects. Certificate files are read each time, so that a renewal needs no reload.
pub async fn connect(address: &Address) -> Result<Session, String> {
    let (first, second) = match address.mode {
        SslMode::Disable => (Wire::Disable, None),
        SslMode::Allow => (Wire::Disable, Some(Wire::Require)),
        SslMode::Prefer => (Wire::Prefer, Some(Wire::Disable)),
        SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Wire::Require, None),
    };
    let connector = MakeRustlsConnect::new(client_config(address)?);
    let attempt = async |wire| {
        let (client, connection) = address
            .config
            .clone()
            .ssl_mode(wire)
            .connect(connector.clone())
            .await?;
        Ok(Session {
            client,
            _connection: Closer(Some(tokio::spawn(connection))),
        })
    };
    match (attempt(first).await, second) {
        (Err(error), Some(wire)) if may_mind_the_encryption(&error) => {
            attempt(wire).await.map_err(|_| error)
        }
        (outcome, _) => outcome,
    }
    .map_err(|error| describe(&error))
}

/// Whether the handshake failed, or `pg_hba.conf` has no line for such a connection.
fn may_mind_the_encryption(error: &tokio_postgres::Error) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    cause
        .and_then(std::io::Error::get_ref)
        .is_some_and(|cause| cause.is::<rustls::Error>())
        || error.code()
            == Some(&tokio_postgres::error::SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// Lets the connection say goodbye, which keeps the server's log quiet, but not wait on a dead peer.
struct Closer(Option<JoinHandle<Result<(), tokio_postgres::Error>>>);

impl Drop for Closer {
    fn drop(&mut self) {
        if let Some(mut connection) = self.0.take() {
            tokio::spawn(async move {
                _ = tokio::time::timeout(std::time::Duration::from_secs(1), &mut connection).await;
                connection.abort();
            });
        }
    }
}

fn client_config(address: &Address) -> Result<ClientConfig, String> {
    let provider = tls::provider();
    let is_encrypted = address.mode != SslMode::Disable;
    let roots = address
        .root
        .as_deref()
        .filter(|_| is_encrypted)
        .map(read_roots)
        .transpose()?;
    let builder =
        ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = match (address.mode, roots) {
        (SslMode::VerifyFull, Some(roots)) => builder.with_root_certificates(roots),
        (SslMode::VerifyFull, None) => builder
            .dangerous()
            .with_custom_certificate_verifier(tls::verifier().map_err(|error| error.to_string())?),
        (_, roots) => {
            let algorithms = provider.signature_verification_algorithms;
            builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AnyName { roots, algorithms }))
        }
    };
    let mut config = match address.identity.as_ref().filter(|_| is_encrypted) {
        Some((certificate, key)) => {
            let secret =
                PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
            builder
                .with_client_auth_cert(read_certificates(certificate)?, secret)
                .map_err(|error| unreadable(key, error))?
        }
        None => builder.with_no_client_auth(),
    };
    // Servers require it for `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(config)
}

fn read_roots(path: &Path) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(read_certificates(path)?);
    if roots.is_empty() {
        Err(unreadable(path, "it holds no PEM certificate"))
    } else {
        Ok(roots)
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot use {}: {cause}", path.display())
}

/// The modes below `verify-full`: the name is not checked, and the chain only if there are roots.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let leaf = ParsedCertificate::try_from(leaf)?;
            verify_server_cert_signed_by_trust_anchor(
                &leaf,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
