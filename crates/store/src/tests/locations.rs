//! What each kind of place is good for.

use std::net::TcpListener;
use std::path::Path;

use super::conformance::{noon, scope, win};
use super::file::PATIENCE;
use crate::{Location, Store};

#[tokio::test]
async fn no_state_remembers_nothing_and_takes_no_control() {
    let store = Store::lazy(&Location::None, scope("x"), PATIENCE).unwrap();
    let (first, _second) = (win(&store, noon()).await, win(&store, noon()).await);
    first.put("a", &1);
    first.flush().await.unwrap();
    assert!(first.is_held() && store.read(&[]).await.unwrap().records.is_empty());
    assert_eq!(store.output("a", 1).await, Ok(None));
    assert!(store.control("pause", Some(&1)).await.is_err());
}

#[tokio::test]
async fn each_kind_is_told_apart_without_its_password_and_needs_no_answer_to_be_opened_lazily() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("me:hunter2@{}", silent.local_addr().unwrap());
    let parse = |text: &str| Location::parse(text, Path::new("/"), |_| None).unwrap();
    for (text, is_shared, is_redis) in [
        ("none".to_owned(), false, false),
        ("state.db".to_owned(), false, false),
        (format!("postgres://{server}/db"), true, false),
        (format!("redis://{server}"), true, true),
    ] {
        let location = parse(&text);
        assert_eq!(
            (location.is_shared(), location.is_redis()),
            (is_shared, is_redis)
        );
        assert_eq!(format!("{location:?}"), format!("Location({location})"));
        Store::lazy(&location, scope("x"), PATIENCE).unwrap();
    }
    let node = format!("rediss://{server}").parse().unwrap();
    assert_eq!(
        parse(&format!("rediss+cluster://{server}")),
        Location::Cluster(vec![node])
    );
}
