//! The `auth` key: how a call proves who makes it.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::json;
use sha2::Sha256;
use timewindow_cli::Failure;
use timewindow_config::{Checked, Map, Node, Template, Value};
use timewindow_http::{HeaderMap, HeaderName, HeaderValue, header};
use timewindow_output::env;
use timewindow_output::secrets::{self, Secrets};
use uuid::Uuid;

const SCHEMES: [(&str, Scheme); 4] = [
    ("bearer", Scheme::Bearer),
    ("header", Scheme::Header),
    ("basic", Scheme::Basic),
    ("sign", Scheme::Sign),
];

/// As the config has it.
#[derive(Clone, Debug)]
pub(super) enum Auth {
    None,
    /// What a path on the base URL gets if nothing else is said.
    CronSecret,
    With(Scheme, Template),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Scheme {
    Bearer,
    Header,
    Basic,
    Sign,
}

/// With its variables expanded.
pub(crate) enum Credential {
    None,
    Authorization(HeaderValue),
    /// Standard Webhooks.
    Signer(Box<Hmac<Sha256>>),
}

impl Auth {
    /// Also registers its secrets.
    pub(super) fn credential(&self) -> Result<Credential, Failure> {
        match self {
            Self::None => Ok(Credential::None),
            Self::CronSecret => {
                let token = env::var("CRON_SECRET").ok_or_else(|| {
                    Failure::usage("CRON_SECRET is unset or blank; set it to the token that the routes expect, or use --dry-run")
                })?;
                let value = timewindow_http::bearer(&token).ok_or_else(|| {
                    Failure::usage("CRON_SECRET holds a line break or control character; set it to the token alone")
                })?;
                Ok(Credential::Authorization(value))
            }
            Self::With(scheme, template) => {
                (scheme.credential(&template.expand_secret()?)).map_err(Failure::usage)
            }
        }
    }

    /// Its word in the config.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::CronSecret => "bearer",
            Self::With(scheme, _) => SCHEMES[*scheme as usize].0,
        }
    }
}

impl Scheme {
    fn credential(self, text: &str) -> Result<Credential, &'static str> {
        let value = match self {
            Self::Bearer => format!("Bearer {text}"),
            Self::Header => text.to_owned(),
            Self::Basic => {
                let (user, password) = (text.split_once(':'))
                    .ok_or("the `basic` of `auth` has no `:`; write it as \"user:${PASSWORD}\"")?;
                secrets::register_password(user, password);
                format!("Basic {}", BASE64_STANDARD.encode(text))
            }
            Self::Sign => {
                let encoded = text.strip_prefix("whsec_").unwrap_or(text);
                secrets::register(encoded);
                let key = BASE64_STANDARD
                    .decode(encoded)
                    .ok()
                    .filter(|key| !key.is_empty());
                let signer = key.and_then(|key| Hmac::new_from_slice(&key).ok());
                return signer.map(Box::new).map(Credential::Signer).ok_or(
                    "the key to `sign` with is not base64; make one with `echo whsec_$(openssl rand -base64 32)`",
                );
            }
        };
        secrets::register_all(Secrets::default().add_header("authorization", &value));
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| "`auth` holds a line break or control character; remove it")?;
        value.set_sensitive(true);
        Ok(Credential::Authorization(value))
    }
}

impl Credential {
    /// Adds it to the `headers` of the message `id`, which is sent now.
    pub(crate) fn present(&self, id: Uuid, body: &str, headers: &mut HeaderMap) {
        match self {
            Self::None => {}
            Self::Authorization(value) => {
                headers.insert(header::AUTHORIZATION, value.clone());
            }
            Self::Signer(signer) => {
                // Not the slot: receivers refuse a time that is minutes old.
                let sent_at = Timestamp::now().as_second();
                let signed = signer
                    .clone()
                    .chain_update(format!("{id}.{sent_at}.{body}"));
                let signature = BASE64_STANDARD.encode(signed.finalize().into_bytes());
                for (name, text) in [
                    ("webhook-id", id.to_string()),
                    ("webhook-timestamp", sent_at.to_string()),
                    ("webhook-signature", format!("v1,{signature}")),
                ] {
                    let value = text.try_into().expect("none has a control character");
                    headers.insert(HeaderName::from_static(name), value);
                }
            }
        }
    }
}

impl Value for Auth {
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        let unknown = || {
            let remedy = "write \"none\", or a table with one of `bearer`, `header`, `basic` and `sign`, as in { bearer = \"${TOKEN}\" }";
            node.place().report("this is no way to sign in", remedy)
        };
        if let Some(word) = node.as_word() {
            return word
                .eq_ignore_ascii_case("none")
                .then_some(Self::None)
                .ok_or_else(unknown);
        }
        let [(word, template)] = Map::<Template>::read(node)?
            .0
            .try_into()
            .map_err(|_| unknown())?;
        let (_, scheme) =
            (SCHEMES.into_iter().find(|(name, _)| *name == word)).ok_or_else(unknown)?;
        if let Some(text) = template.literal() {
            (scheme.credential(&text)).map_err(|error| node.place().report_error(error))?;
        }
        Ok(Self::With(scheme, template))
    }

    fn schema() -> serde_json::Value {
        let schemes = SCHEMES.map(|(name, _)| (name, Template::schema()));
        json!({ "anyOf": [{ "const": "none" }, {
            "type": "object",
            "properties": serde_json::Value::from_iter(schemes),
            "additionalProperties": false,
            "minProperties": 1,
            "maxProperties": 1,
        }] })
    }
}
