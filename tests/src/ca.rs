//! A private certificate authority, and a server certificate from it.

use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Project;

/// An authority that nothing trusts by default. Its PEM files last as long as it does.
pub struct Ca(Project);

impl Ca {
    /// With a server certificate for `localhost` and `127.0.0.1`.
    pub fn for_loopback() -> Self {
        Self::for_names(&["localhost", "127.0.0.1"])
    }

    /// With a server certificate for `names`.
    pub fn for_names(names: &[&str]) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();

        let key = KeyPair::generate().unwrap();
        let server =
            CertificateParams::new(Vec::from_iter(names.iter().map(|name| name.to_string())));
        let server = server.unwrap().signed_by(&key, &authority).unwrap();
        Self(Project::new(&[
            ("root.pem", &authority.pem()),
            ("server.pem", &server.pem()),
            ("server.key", &key.serialize_pem()),
        ]))
    }

    /// The authority's certificate, as for `SSL_CERT_FILE`.
    pub fn root(&self) -> PathBuf {
        self.0.path("root.pem")
    }

    /// The server's certificate.
    pub fn certificate(&self) -> PathBuf {
        self.0.path("server.pem")
    }

    /// The server's private key.
    pub fn key(&self) -> PathBuf {
        self.0.path("server.key")
    }

    pub(crate) fn server_config(&self) -> Arc<ServerConfig> {
        let chain = vec![CertificateDer::from_pem_file(self.certificate()).unwrap()];
        let key = PrivateKeyDer::from_pem_file(self.key()).unwrap();
        let builder = ServerConfig::builder_with_provider(timewindow_http::tls::provider());
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        Arc::new(builder.with_single_cert(chain, key).unwrap())
    }
}
