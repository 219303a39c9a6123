//! Whom to trust, for every TLS connection that the tools make.
//!
//! A server is trusted if it chains to a bundled Mozilla root or to one of the system's.
//! `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's store. That store takes milliseconds to
//! read, so it is read only when the bundled roots do not suffice; it may be missing.
//!
//! A certificate that is itself in that store needs no chain, only the right name and dates.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{env, fs, io};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::{Certificate, TbsCertificate};

use crate::causes::is_out_of_descriptors;

/// The cryptography. It is never made the process's default: that is for the program to choose.
pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));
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

/// Checks a server's chain and name against the bundled roots, then against the system's.
///
/// # Errors
///
/// If rustls rejects the bundled roots.
pub fn verifier() -> Result<Arc<dyn ServerCertVerifier>, Error> {
    Ok(Arc::new(BundledFirst(trusting(bundled_roots())?)))
}

/// Checks that a certificate is valid at `now`.
///
/// # Errors
///
/// If it is not yet, or no longer.
pub fn verify_dates(fields: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    let [from, until] = [fields.validity.not_before, fields.validity.not_after]
        .map(|time| time.to_unix_duration().as_secs());
    match now.as_secs() {
        now if now < from => Err(CertificateError::NotValidYet),
        now if until < now => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

/// The common names in a certificate's subject.
pub fn common_names(fields: &TbsCertificate) -> impl Iterator<Item = &[u8]> {
    let subject = fields.subject.0.iter().flat_map(|part| part.0.iter());
    subject
        .filter(|part| part.oid == COMMON_NAME)
        .map(|part| part.value.value())
}

fn bundled_roots() -> RootCertStore {
    webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()
}

fn trusting(roots: RootCertStore) -> Result<Arc<WebPkiServerVerifier>, Error> {
    WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider())
        .build()
        .map_err(|error| Error::General(error.to_string()))
}

/// The system's store.
struct System {
    certificates: Vec<CertificateDer<'static>>,
    /// Trusts the bundled roots too, so that its verdict is the last word.
    verifier: Arc<WebPkiServerVerifier>,
    /// What to say of an unknown issuer.
    unknown_issuer: Error,
}

impl System {
    fn get() -> Result<&'static Self, Error> {
        static SYSTEM: OnceLock<System> = OnceLock::new();
        if let Some(system) = SYSTEM.get() {
            return Ok(system);
        }
        let mut found = rustls_native_certs::load_native_certs();
        // That passes, so what could be read meanwhile must not be remembered as the whole.
        if let Some(error) = found
            .errors
            .into_iter()
            .find(|error| is_out_of_descriptors(error))
        {
            return Err(OtherError(Arc::new(error)).into());
        }
        let mut unknown_issuer = CertificateError::UnknownIssuer.into();
        let file = env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty());
        if let Some(file) = file.map(PathBuf::from) {
            match read_certificates(&file) {
                Ok(certificates) => found.certs.extend(certificates),
                Err(error) if is_out_of_descriptors(&error) => {
                    return Err(OtherError(Arc::new(error)).into());
                }
                Err(error) => {
                    let why = format!(
                        "the certificate's issuer is unknown, and SSL_CERT_FILE `{}` is of no use: {error}",
                        file.display()
                    );
                    unknown_issuer = OtherError(Arc::new(io::Error::other(why))).into();
                }
            }
        }
        let mut roots = bundled_roots();
        roots.add_parsable_certificates(found.certs.iter().cloned());
        let system = Self {
            certificates: found.certs,
            verifier: trusting(roots)?,
            unknown_issuer,
        };
        Ok(SYSTEM.get_or_init(|| system))
    }
}

/// The store's loader silently skips a certificate that follows a byte order mark.
fn read_certificates(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let text = String::from_utf8_lossy(&fs::read(file)?).replace('\u{feff}', "");
    let found = Vec::from_iter(CertificateDer::pem_slice_iter(text.as_bytes()).flatten());
    match found.is_empty() {
        true => Err(io::Error::other("it holds no PEM certificate")),
        false => Ok(found),
    }
}

/// Checks the name and dates of a certificate that is trusted as it stands. webpki would refuse the
/// one that `openssl req -x509` makes: it is marked as an authority, and has only a common name.
fn verify_pinned(
    leaf: &CertificateDer<'_>,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<ServerCertVerified, Error> {
    let parsed = Certificate::from_der(leaf).map_err(|_| CertificateError::BadEncoding)?;
    let fields = parsed.tbs_certificate;
    verify_dates(&fields, now)?;
    if !has_only_common_name(&fields, name) {
        verify_server_name(&leaf.try_into()?, name)?;
    }
    Ok(ServerCertVerified::assertion())
}

fn has_only_common_name(fields: &TbsCertificate, name: &ServerName<'_>) -> bool {
    let name = name.to_str();
    matches!(fields.get::<SubjectAltName>(), Ok(None))
        && common_names(fields).any(|common| common.eq_ignore_ascii_case(name.as_bytes()))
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
            .or_else(|_| match System::get()? {
                system if system.certificates.contains(leaf) => verify_pinned(leaf, name, now),
                system => system
                    .verifier
                    .verify_server_cert(leaf, chain, name, ocsp, now)
                    .map_err(|error| match error {
                        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                            system.unknown_issuer.clone()
                        }
                        other => other,
                    }),
            })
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
