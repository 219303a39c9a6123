//! Whom to trust, for every TLS connection that the tools make.
//!
//! A server is trusted if it chains to a bundled Mozilla root or to one of the system's.
//! `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's store. That store takes milliseconds to
//! read, so it is read only when the bundled roots do not suffice; it may be missing.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// The cryptography. The first call also makes it the process's default, for libraries that take no
/// provider.
pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        // An error means that the program has chosen its own default, which stays.
        let _ = aws_lc_rs::default_provider().install_default();
        Arc::new(aws_lc_rs::default_provider())
    });
    PROVIDER.clone()
}

/// A client configuration that checks servers with [`verifier`], and offers no ALPN protocol.
///
/// # Errors
///
/// If rustls rejects the provider or the bundled roots.
pub fn client_config() -> Result<ClientConfig, Error> {
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier()?)
        .with_no_client_auth())
}

/// Checks a server's chain and name against the bundled roots, then against [`roots`].
///
/// # Errors
///
/// If rustls rejects the bundled roots.
pub fn verifier() -> Result<Arc<dyn ServerCertVerifier>, Error> {
    Ok(Arc::new(BundledFirst(trusting(Arc::new(bundled_roots()))?)))
}

/// The bundled roots and the system's together. The first call reads the system's.
pub fn roots() -> Arc<RootCertStore> {
    static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
        let mut roots = bundled_roots();
        roots.add_parsable_certificates(system_certificates());
        Arc::new(roots)
    });
    ROOTS.clone()
}

/// Reads the system's root certificates, leaving out any that cannot be read.
pub fn system_certificates() -> Vec<CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}

fn bundled_roots() -> RootCertStore {
    webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()
}

fn trusting(roots: Arc<RootCertStore>) -> Result<Arc<WebPkiServerVerifier>, Error> {
    WebPkiServerVerifier::builder_with_provider(roots, provider())
        .build()
        .map_err(|error| Error::General(error.to_string()))
}

#[derive(Debug)]
struct BundledFirst(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for BundledFirst {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.0
            .verify_server_cert(leaf, chain, name, ocsp, now)
            .or_else(|_| trusting(roots())?.verify_server_cert(leaf, chain, name, ocsp, now))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
