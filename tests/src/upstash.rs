//! A stand-in for Upstash's REST API, in front of a real Redis.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use redis::{ConnectionLike, Value as Resp};
use serde_json::{Value, json};

use crate::redis_server::connect;
use crate::{App, Call, Redis, Reply};

/// Serves `POST /pipeline` as Upstash documents it.
pub struct Upstash {
    /// The HTTP side, and the calls that it received.
    pub app: App,
    refused: Arc<Mutex<Option<String>>>,
}

impl Upstash {
    /// The only token that it accepts.
    pub const TOKEN: &str = "upstash-t0ken";

    /// Starts it in front of `redis`.
    pub fn start(redis: &Redis) -> Self {
        let (connection, served) = (Mutex::new(connect(redis.port())), AtomicU64::new(0));
        let refused = Arc::new(Mutex::new(None::<String>));
        let to_refuse = Arc::clone(&refused);
        let app = App::start(move |call| {
            if call.header("authorization") != format!("Bearer {}", Self::TOKEN) {
                return Reply::status(401)
                    .body(json!({ "error": "WRONGPASS invalid token" }).to_string());
            }
            assert_eq!(
                (call.method.as_str(), call.path.as_str()),
                ("POST", "/pipeline")
            );
            let commands: Vec<Vec<String>> = serde_json::from_str(&call.body).unwrap();
            let answers = commands.iter().map(|words| {
                if to_refuse.lock().unwrap().as_ref().is_some_and(|text| words.concat().contains(text)) {
                    return json!({ "error": format!("ERR max requests limit exceeded for {}", Self::TOKEN) });
                }
                let reply = connection.lock().unwrap().req_command(redis::Cmd::new().arg(words));
                match reply.and_then(Resp::extract_error) {
                    Ok(value) => json!({ "result": encode(value, call) }),
                    Err(error) => json!({ "error": error.to_string() }),
                }
            });
            let sync_token = served.fetch_add(1, Ordering::Relaxed).to_string();
            Reply::ok(answers.collect::<Value>().to_string())
                .header("upstash-sync-token", sync_token)
        });
        Self { app, refused }
    }

    /// The variables that point a command at a stand-in, or a proxy to one, at `port`.
    pub fn variables_at(port: u16) -> Vec<(&'static str, String)> {
        vec![
            ("TIMEWINDOW_STATE", "upstash".to_owned()),
            ("UPSTASH_REDIS_REST_URL", format!("http://127.0.0.1:{port}")),
            ("UPSTASH_REDIS_REST_TOKEN", Self::TOKEN.to_owned()),
        ]
    }

    /// Answers each command that contains `text` with an error, inside HTTP 200.
    pub fn refuse(&self, text: Option<&str>) {
        *self.refused.lock().unwrap() = text.map(str::to_owned);
    }
}

fn encode(value: Resp, call: &Call) -> Value {
    match value {
        Resp::Nil => Value::Null,
        Resp::Okay => "OK".into(),
        Resp::Int(number) => number.into(),
        Resp::BulkString(bytes) if call.header("upstash-encoding") == "base64" => {
            BASE64_STANDARD.encode(bytes).into()
        }
        Resp::BulkString(bytes) => String::from_utf8_lossy(&bytes).into(),
        Resp::Array(values) => values
            .into_iter()
            .map(|value| encode(value, call))
            .collect(),
        other => panic!("the stand-in cannot encode {other:?}"),
    }
}
