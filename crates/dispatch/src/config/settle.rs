//! What is known of a route only once all are read: its name, and whether the file's secrets are for it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use timewindow_config::Place;
use timewindow_http::Method;
use timewindow_output::secrets;

use super::draft::Draft;
use super::message::Message;
use super::path::mask;
use super::route::digest;
use super::url::RouteUrl;

/// Gives each route its final name, and reports those that share one.
pub(super) fn names(drafts: &mut [Draft]) {
    tell_apart(drafts);
    let mut taken = HashSet::with_capacity(drafts.len());
    for draft in drafts.iter() {
        if !taken.insert(draft.id.as_deref().unwrap_or(draft.route.name()).to_owned()) {
            // TOML refuses a repeated key, but not one that differs only in its padding.
            draft.place.report(
                "this route is listed twice, or has another's `id`",
                "list it once, with a list of different schedules, or change the `id`",
            );
        }
    }
    for draft in drafts {
        if let Some(id) = draft.id.take() {
            let spec = Arc::make_mut(&mut draft.route.spec);
            let plain = std::mem::replace(&mut spec.name, id);
            spec.formerly = (!taken.contains(&plain)).then(|| plain.clone());
            draft.route.without_id = Some(plain);
        }
    }
}

/// Adds a fingerprint to the names of routes that differ only in a secret. Numbering them would hand
/// one's record to another when the list is edited.
fn tell_apart(drafts: &mut [Draft]) {
    let mut bearers = HashMap::<String, usize>::new();
    let names = drafts.iter().map(|draft| draft.route.name());
    for name in names.filter(|name| name.contains(secrets::MASK)) {
        *bearers.entry(name.to_owned()).or_default() += 1;
    }
    for Draft { route, .. } in drafts {
        if bearers.get(route.name()).is_some_and(|&count| 1 < count) {
            let (fingerprint, ..) = digest(&route.key).as_fields();
            Arc::make_mut(&mut route.spec)
                .name
                .insert_str(mask(&route.key).len(), &format!("#{fingerprint:08x}"));
        }
    }
}

/// Hands down the `file`'s message. Its `auth`, headers and body are for one origin: the base URL if any
/// route is a path, else that of the file's `url`, else the one that all routes share.
pub(super) fn messages(drafts: &mut [Draft], file: &Message, url: Option<&RouteUrl>, top: &Place) {
    let origin = |draft: &Draft| Some(draft.route.own_url()?.written_origin().to_owned());
    let origins = HashSet::<_>::from_iter(drafts.iter().map(origin));
    let home = match url {
        Some(url) => Some(url.written_origin().to_owned()),
        None if origins.contains(&None) => None,
        None if 1 < origins.len() && file.is_private() => {
            top.report(
                "the routes are on several origins, and nothing says which of them the file's `auth`, `headers` and body are for",
                "move them to the routes that need them",
            );
            return;
        }
        None => origins.into_iter().next().flatten(),
    };
    for draft in drafts {
        let is_home = origin(draft) == home;
        if !is_home && draft.route.message.needs_body_of(file) {
            // Without it the call would be a GET, and might well succeed.
            draft.place.report(
                "the file's body does not go to this route's `url`",
                "give it its own, or a `method` to send none",
            );
        } else if !is_home && file.is_private() && draft.route.message.auth.is_none() {
            draft.place.note(
                "the file's `auth`, `headers` and body do not go to this route's `url`; give it its own, or `auth = \"none\"`",
            );
        }
        draft.route.message.inherit(file, is_home);
        if draft.route.message.method() == Method::HEAD && draft.route.expect_body.is_some() {
            draft.place.report(
                "the answer to a HEAD request has no body, so no call could succeed",
                "remove `expect_body`, or choose another `method`",
            );
        }
    }
}
