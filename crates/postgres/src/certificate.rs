//! The certificates that PostgreSQL's manual makes, which OpenSSL accepts and rustls does not: of
//! version 1, marked as an authority, or with only a common name.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use timewindow_http::tls::{common_names, provider, verify_dates};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{TbsCertificate, Version};

pub(crate) struct Certificate<'a> {
    pub der: &'a CertificateDer<'a>,
    body: TbsCertificate,
    signature: Vec<u8>,
    constraints: Option<BasicConstraints>,
    key_usage: Option<KeyUsage>,
    purposes: Option<ExtendedKeyUsage>,
    names: Vec<GeneralName>,
}

impl<'a> Certificate<'a> {
    pub(crate) fn parse(der: &'a CertificateDer<'a>) -> Result<Self, CertificateError> {
        let parse = || {
            let whole = x509_cert::Certificate::from_der(der)?;
            let body = whole.tbs_certificate;
            let names = body.get::<SubjectAltName>()?;
            Ok(Self {
                der,
                signature: whole.signature.raw_bytes().to_vec(),
                constraints: body.get()?.map(|(_, extension)| extension),
                key_usage: body.get()?.map(|(_, extension)| extension),
                purposes: body.get()?.map(|(_, extension)| extension),
                names: names.map(|(_, names)| names.0).unwrap_or_default(),
                body,
            })
        };
        parse().map_err(|_: x509_cert::der::Error| CertificateError::BadEncoding)
    }

    /// Whether rustls would refuse it as a server's, whoever signed it.
    pub(crate) fn is_unlike_the_web(&self) -> bool {
        self.body.version == Version::V1 || self.is_marked_authority()
    }

    pub(crate) fn constrains_names(&self) -> bool {
        self.body.filter::<NameConstraints>().next().is_some()
    }

    /// Whether this trusted certificate may vouch for `leaf`. rustls would not look at its dates or marks.
    pub(crate) fn is_anchor_for(&self, leaf: &Self, now: UnixTime) -> bool {
        self.is_in_date(now) && (self.der == leaf.der || self.may_be_root())
    }

    /// Follows signatures from this certificate, through those that were `sent`, to one of `roots`.
    pub(crate) fn verify_chain(
        &self,
        sent: &[Self],
        roots: &[Self],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        const LONGEST: u8 = 6;
        if !self.is_in_date(now) {
            return Err(CertificateError::Expired);
        }
        if !self.is_fit_for_servers() {
            return Err(CertificateError::InvalidPurpose);
        }
        if roots.iter().any(|root| root.der == self.der) {
            return Ok(());
        }
        let mut last = self;
        for between in 0..LONGEST {
            let issued = |issuer: &Self| {
                let most = issuer
                    .constraints
                    .as_ref()
                    .and_then(|it| it.path_len_constraint);
                most.is_none_or(|most| between <= most)
                    && issuer.is_in_date(now)
                    && issuer.is_fit_for_servers()
                    && issuer.has_issued(last)
            };
            if roots.iter().any(|root| root.may_be_root() && issued(root)) {
                return Ok(());
            }
            last = sent
                .iter()
                .find(|issuer| issuer.is_marked_authority() && issued(issuer))
                .ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer)
    }

    /// libpq's rule: the common name counts only if no alternative name is of the host's kind.
    pub(crate) fn verify_name(
        &self,
        expected: &ServerName<'_>,
        may_use_common_name: bool,
    ) -> Result<(), CertificateError> {
        let host = expected.to_str();
        let is_address = matches!(expected, ServerName::IpAddress(_));
        let (mut presented, mut lists_its_kind) = (Vec::new(), false);
        for name in &self.names {
            match name {
                GeneralName::DnsName(name) => {
                    lists_its_kind |= !is_address;
                    presented.push(name.to_string());
                }
                GeneralName::IpAddress(octets) => {
                    lists_its_kind |= is_address;
                    presented.extend(ip_address(octets.as_bytes()).map(|it| it.to_string()));
                }
                _ => {}
            }
        }
        if may_use_common_name && !lists_its_kind {
            let name = common_names(&self.body).next();
            presented.extend(name.map(|name| String::from_utf8_lossy(name).into()));
        }
        let matches = |name: &String| match (name.strip_prefix("*."), host.split_once('.')) {
            (Some(domain), Some((_, rest))) if !is_address => domain.eq_ignore_ascii_case(rest),
            _ => name.eq_ignore_ascii_case(&host),
        };
        if presented.iter().any(matches) {
            return Ok(());
        }
        let expected = expected.to_owned();
        Err(CertificateError::NotValidForNameContext {
            expected,
            presented,
        })
    }

    pub(crate) fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        let der = self.body.subject_public_key_info.to_der();
        der.map(Into::into)
            .map_err(|_| CertificateError::BadEncoding)
    }

    /// Whether its key made `signature`, by one of `algorithms`.
    pub(crate) fn has_signed(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = &'static &'static dyn SignatureVerificationAlgorithm>,
    ) -> bool {
        let key = &self.body.subject_public_key_info;
        let bytes = key.subject_public_key.raw_bytes();
        algorithms.any(|algorithm| {
            is_algorithm(&key.algorithm, &algorithm.public_key_alg_id())
                && algorithm
                    .verify_signature(bytes, message, signature)
                    .is_ok()
        })
    }

    fn has_issued(&self, other: &Self) -> bool {
        let algorithms = provider().signature_verification_algorithms.all.iter();
        let algorithms = algorithms
            .filter(|algorithm| is_algorithm(&other.body.signature, &algorithm.signature_alg_id()));
        self.body.subject == other.body.issuer
            && self.key_usage.is_none_or(|usage| usage.key_cert_sign())
            && (other.body.to_der())
                .is_ok_and(|body| self.has_signed(&body, &other.signature, algorithms))
    }

    fn is_marked_authority(&self) -> bool {
        self.constraints
            .as_ref()
            .is_some_and(|constraints| constraints.ca)
    }

    fn may_be_root(&self) -> bool {
        let is_old = self.body.version == Version::V1 && self.body.subject == self.body.issuer;
        is_old || self.is_marked_authority()
    }

    fn is_in_date(&self, now: UnixTime) -> bool {
        verify_dates(&self.body, now).is_ok()
    }

    /// Whether it allows this purpose, and insists on nothing that is not checked here.
    fn is_fit_for_servers(&self) -> bool {
        let checked = [
            BasicConstraints::OID,
            KeyUsage::OID,
            ExtendedKeyUsage::OID,
            SubjectAltName::OID,
        ];
        let mut extensions = self.body.extensions.iter().flatten();
        extensions.all(|extension| !extension.critical || checked.contains(&extension.extn_id))
            && (self.purposes.as_ref()).is_none_or(|it| it.0.contains(&ID_KP_SERVER_AUTH))
    }
}

fn ip_address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// rustls spells an algorithm as the contents of its DER.
fn is_algorithm(algorithm: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    let mut encoded = Vec::new();
    algorithm.encode_value(&mut encoded).is_ok() && encoded == contents
}
