//! libpq's TLS settings and files, as a rustls configuration.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime,
};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use timewindow_http::tls::{self as public, provider};

use crate::certificate::Certificate;
use crate::error::Error;

/// How to encrypt, and whom to trust.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tls {
    pub mode: SslMode,
    pub roots: Roots,
    pub revoked: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// The folder of the files that count where none is named.
    pub defaults: Option<PathBuf>,
    /// Whether our own certificate may be sent.
    pub identifies: bool,
    pub sni: bool,
    /// The N of TLS 1.N.
    pub minor_versions: RangeInclusive<u8>,
}

/// libpq's `sslmode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// libpq's `sslrootcert`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Roots {
    Default,
    System,
    File(PathBuf),
}

impl SslMode {
    pub(crate) const NAMES: [(&str, Self); 6] = [
        ("disable", Self::Disable),
        ("allow", Self::Allow),
        ("prefer", Self::Prefer),
        ("require", Self::Require),
        ("verify-ca", Self::VerifyCa),
        ("verify-full", Self::VerifyFull),
    ];
}

impl Tls {
    pub(crate) fn client_config(&self) -> Result<ClientConfig, Error> {
        let versions = [(2, &TLS12), (3, &TLS13)]
            .into_iter()
            .filter_map(|(minor, version)| self.minor_versions.contains(&minor).then_some(version));
        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&Vec::from_iter(versions))
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(self.verifier()?);
        let mut config = match self.identity()? {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sni;
        // Servers require it for `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(config)
    }

    fn verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, Error> {
        let file = match &self.roots {
            Roots::Default => self.file(None, "root.crt"),
            Roots::File(path) => self.file(Some(path), "root.crt"),
            Roots::System => None,
        };
        let authorities = match (
            file,
            self.mode,
            self.file(self.revoked.as_ref(), "root.crl"),
        ) {
            (Some(file), _, revoked) => Some(Authorities {
                certificates: read(&file)?,
                revoked: revoked
                    .as_deref()
                    .map(read)
                    .transpose()?
                    .unwrap_or_default(),
            }),
            (None, SslMode::VerifyFull, Some(revoked)) => {
                return Err(unreadable(&revoked, "it needs sslrootcert=FILE"));
            }
            (None, SslMode::VerifyFull, None) => return public::verifier().map_err(unusable),
            (None, SslMode::VerifyCa, _) => return Err(Error::NoRoot),
            (None, ..) => None,
        };
        let checks_name = self.mode == SslMode::VerifyFull;
        Ok(Arc::new(Verifier {
            authorities,
            checks_name,
        }))
    }

    fn identity(&self) -> Result<Option<CertifiedKey>, Error> {
        let certificate = self.file(self.certificate.as_ref(), "postgresql.crt");
        let Some(certificate) = certificate.filter(|_| self.identifies) else {
            return Ok(None);
        };
        let path = self
            .file(self.key.as_ref(), "postgresql.key")
            .ok_or_else(|| unreadable(&certificate, "it needs sslkey=FILE"))?;
        let key = PrivateKeyDer::from_pem_file(&path).map_err(|error| unreadable(&path, error))?;
        let key = provider().key_provider.load_private_key(key);
        // Left to compare the two, rustls would refuse a certificate of version 1.
        let key = key.map_err(|error| unreadable(&path, error))?;
        Ok(Some(CertifiedKey::new(read(&certificate)?, key)))
    }

    /// The file that is `named`, or else the `default` if it exists. Without TLS, none is needed.
    fn file(&self, named: Option<&PathBuf>, default: &str) -> Option<PathBuf> {
        let default = || Some(self.defaults.as_ref()?.join(default)).filter(|path| path.exists());
        named
            .cloned()
            .or_else(default)
            .filter(|_| self.mode != SslMode::Disable)
    }
}

fn read<T: PemObject>(path: &Path) -> Result<Vec<T>, Error> {
    match T::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(items) if items.is_empty() => Err(unreadable(path, "it holds no PEM of this kind")),
        outcome => outcome.map_err(|error| unreadable(path, error)),
    }
}

fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::File(path.to_owned(), cause.to_string())
}

fn unusable(cause: rustls::Error) -> Error {
    Error::Connection(cause.to_string())
}

/// Checks the chain only if there are authorities, and the name only for `verify-full`.
#[derive(Debug)]
struct Verifier {
    authorities: Option<Authorities>,
    checks_name: bool,
}

/// What the user's own files say.
#[derive(Debug)]
struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    revoked: Vec<CertificateRevocationListDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::*;
        let Some(Authorities {
            certificates,
            revoked,
        }) = &self.authorities
        else {
            return Ok(ServerCertVerified::assertion());
        };
        let leaf = Certificate::parse(der)?;
        let [roots, others] = [certificates, sent]
            .map(|list| Vec::from_iter(list.iter().filter_map(|der| Certificate::parse(der).ok())));
        // Only rustls applies these two, so where they occur it alone may judge.
        let is_constrained = roots
            .iter()
            .chain(&others)
            .any(Certificate::constrains_names);
        if leaf.is_unlike_the_web() && !is_constrained && revoked.is_empty() {
            leaf.verify_chain(&others, &roots, now)?;
        } else {
            let mut store = RootCertStore::empty();
            let usable = roots.iter().filter(|root| root.is_anchor_for(&leaf, now));
            store.add_parsable_certificates(usable.map(|root| root.der.clone()));
            if store.is_empty() {
                return Err(UnknownIssuer.into());
            }
            let verifier = WebPkiServerVerifier::builder_with_provider(store.into(), provider())
                .with_crls(revoked.iter().cloned())
                .enforce_revocation_expiration()
                .build()
                .map_err(|error| rustls::Error::General(error.to_string()))?;
            match verifier.verify_server_cert(der, sent, name, ocsp, now) {
                // It comes to the name only once the chain is good.
                Ok(_)
                | Err(rustls::Error::InvalidCertificate(
                    NotValidForName | NotValidForNameContext { .. },
                )) => {}
                // Another authority of the same name.
                Err(rustls::Error::InvalidCertificate(BadSignature)) => {
                    return Err(UnknownIssuer.into());
                }
                Err(error) => return Err(error),
            }
        }
        if self.checks_name {
            // Constraints were applied to the alternative names only. One that we cannot parse may have some.
            leaf.verify_name(name, !is_constrained && others.len() == sent.len())?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let schemes = provider().signature_verification_algorithms.mapping.iter();
        let algorithms = schemes
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms);
        Certificate::parse(leaf)?
            .has_signed(message, signed.signature(), algorithms)
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = Certificate::parse(leaf)?.public_key()?;
        let algorithms = provider().signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key, signed, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
