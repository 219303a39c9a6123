//! A monitor's URL. It is a secret: whoever knows it can fake a report.

use timewindow_config::{Template, Unset};
use timewindow_http::{Client, Request, StatusCode, Url, parse_url};
use timewindow_output::secrets;

/// Why a monitor's URL cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UrlError {
    /// A variable in it is unset.
    #[error(transparent)]
    Unset(#[from] Unset),
    /// The value of this key is something else than an HTTP URL.
    #[error("`{0}` is not an HTTP URL; write it whole, starting with https://")]
    NotHttp(&'static str),
    /// The monitor would take a failure for a success.
    #[error(
        "the `failure` of a `ping_url` would report a success; give the monitor's URL for failures"
    )]
    FailureIsSuccess,
}

/// The value of `key`, if it has no variables: what `check` can validate.
pub(crate) fn literal(url: &Template, key: &'static str) -> Result<Option<Url>, UrlError> {
    url.literal().map(|text| parse(&text, key)).transpose()
}

/// Expands the value of `key`, and masks it from now on. `owner` names its config or job.
pub(crate) fn expand(url: &Template, key: &'static str, owner: &str) -> Result<Url, UrlError> {
    const SHORTEST_KEY: usize = 16;
    let url = parse(&url.expand_secret()?, key)?;
    secrets::register(url.as_str());
    // Words after the key are the slug, which often repeats a name in the config.
    let is_words = |part: &str| {
        part.bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'-' | b'_'))
    };
    url.path()
        .split('/')
        .filter(|part| SHORTEST_KEY <= part.len() && !owner.contains(part))
        .enumerate()
        .filter(|(index, part)| *index == 0 || !is_words(part))
        .for_each(|(_, part)| secrets::register_url_part(part));
    Ok(url)
}

/// Makes `request`. An error goes on from the name of its URL's key.
pub(crate) async fn deliver(client: &Client, request: Request) -> Result<(), String> {
    match client.send(request.body_limit(256)).await {
        Ok(response) if response.status.is_success() => Ok(()),
        Ok(response) => Err(refusal(response.status, &response.text())),
        Err(error) => Err(format!("was not reached: {error}")),
    }
}

/// Slack says why in one word, such as `channel_is_archived`. Any other body may quote the URL.
fn refusal(status: StatusCode, body: &str) -> String {
    if body.contains('_') && body.chars().all(|c| c.is_ascii_lowercase() || c == '_') {
        format!("answered {status} ({body})")
    } else {
        format!("answered {status}")
    }
}

fn parse(text: &str, key: &'static str) -> Result<Url, UrlError> {
    parse_url(text).ok_or(UrlError::NotHttp(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_quotes_an_error_code_and_no_other_body() {
        let shows = |body| refusal(StatusCode::GONE, body).contains(body);
        assert!(shows("channel_is_archived"));
        assert!(!shows("Cannot POST /my_topic"));
    }
}
