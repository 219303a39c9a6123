//! `[notify]`: sending alerts to a URL or a command, and keeping those that could not be sent.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use timewindow_config::{Checked, CommandKeys, Table, Template};
use timewindow_http::{Client, HeaderValue, Method, Request, Url, header};
use timewindow_output::text;
use timewindow_process::{Deadline, Ending, Program, Sink, Stopper, Stream};
use uuid::Uuid;

use crate::alert::message;
use crate::{Look, Memory, UrlError, file, url};

const KEY: &str = "notify.url";

#[derive(Clone, Debug)]
pub(crate) struct NotifyConfig {
    to: Receiver<Template>,
    folder: PathBuf,
}

/// Tells `[notify]` what has changed.
pub struct Notifier {
    to: Receiver<Url>,
    folder: PathBuf,
    tool: &'static str,
    name: String,
    client: Client,
}

#[derive(Clone, Debug)]
enum Receiver<U> {
    Url(U),
    Command(Program),
}

impl NotifyConfig {
    pub(crate) fn read(table: &mut Table) -> Checked<Option<Self>> {
        let folder = table.place().folder().to_owned();
        let help = "Who is told when a job starts failing, loses a firing, stalls or recovers.";
        let to = table.table("notify", help, |table| {
            let url = table
                .get(
                    "url",
                    "Is sent each alert as JSON, which suits a Slack webhook.",
                )
                .try_map(|url| url::literal(&url, KEY).map(|_| url));
            let command = CommandKeys::NONE.program(table, "Reads each alert as JSON on stdin.");
            match (url.optional()?, command.optional()?) {
                (Some(url), None) => Ok(Receiver::Url(url)),
                (None, Some(program)) => Ok(Receiver::Command(program)),
                _ => Err(table.place().report(
                    "`notify` needs one receiver",
                    "give it either `url` or `command`",
                )),
            }
        })?;
        Ok(to.map(|to| Self { to, folder }))
    }
}

impl Notifier {
    pub(crate) fn new(
        config: &NotifyConfig,
        tool: &'static str,
        name: &str,
        client: &Client,
    ) -> Result<Self, UrlError> {
        Ok(Self {
            to: match &config.to {
                Receiver::Url(written) => Receiver::Url(url::expand(written, KEY, name)?),
                Receiver::Command(program) => Receiver::Command(program.clone()),
            },
            folder: config.folder.clone(),
            tool,
            name: name.to_owned(),
            client: client.clone(),
        })
    }

    /// Sends what has changed, and what is still unsent, `within` that time. Says whether it could.
    ///
    /// `stored` is the memory in the state, and `store` replaces it. While the state cannot be had,
    /// pass `None`: a file on this host then stands in, so that an outage is told once.
    pub async fn tell(
        &self,
        look: &Look<'_>,
        stored: Option<Memory>,
        store: impl Fn(&Memory),
        within: Duration,
    ) -> bool {
        let (files, whole) = (self.files(look), stored.is_some());
        let local = files.iter().find_map(|path| read_own(path));
        let (mut kept, mut memory) = match (stored, local) {
            (Some(stored), Some(local)) => {
                files.iter().for_each(|path| _ = fs::remove_file(path));
                let mut both = stored.clone();
                both.absorb(local);
                (stored, both)
            }
            (stored, local) => {
                let memory = stored.or(local).unwrap_or_default();
                (memory.clone(), memory)
            }
        };
        let mut keep = |memory: &Memory| {
            if kept != *memory {
                kept.clone_from(memory);
                if whole {
                    store(memory)
                } else {
                    write_own(&files, memory)
                }
            }
        };
        memory.update(look, whole);
        keep(&memory);
        if memory.has_unsent() {
            let message = message(&memory, self.tool, &self.name, look);
            if let Err(error) = self.send(message, within).await {
                tracing::warn!("`notify` {error}; the alert is kept for later");
                return false;
            }
            memory.mark_sent();
            keep(&memory);
        }
        true
    }

    async fn send(&self, message: String, within: Duration) -> Result<(), String> {
        match &self.to {
            _ if within.is_zero() => Err("has no time left in the budget".into()),
            Receiver::Url(url) => {
                let json = HeaderValue::from_static("application/json");
                let request = Request::new(Method::POST, url.clone(), within);
                let request = request.header(header::CONTENT_TYPE, json).body(message);
                url::deliver(&self.client, request).await
            }
            Receiver::Command(program) => {
                let mut said = Said::default();
                let ending = match self.run(program, message + "\n", within, &mut said).await {
                    Ok(Ending::Exited(0)) => return Ok(()),
                    Ok(Ending::Exited(code)) => format!("exited with {code}"),
                    Ok(Ending::TimedOut) => "timed out".to_owned(),
                    Ok(_) => "was killed".to_owned(),
                    Err(error) => {
                        return Err(format!("cannot start `{}`: {error}", program.name()));
                    }
                };
                let said = text::excerpt(&said.0, Said::BYTES <= said.0.len(), 200);
                Err(format!("{ending} {said}").trim_end().to_owned())
            }
        }
    }

    async fn run(
        &self,
        program: &Program,
        input: String,
        within: Duration,
        said: &mut Said,
    ) -> io::Result<Ending> {
        let (stdin, mut writer) = io::pipe()?;
        tokio::task::spawn_blocking(move || writer.write_all(input.as_bytes()));
        let mut command = program.command();
        command.current_dir(&self.folder);
        let (deadline, stopper) = (
            Deadline::after(within * 9 / 10, within / 10),
            Stopper::new(),
        );
        let (stdin, leftovers) = (stdin.into(), program.leftovers);
        let run =
            timewindow_process::run_with_stdin(command, stdin, leftovers, deadline, &stopper, said);
        Ok(run.await?.ending)
    }

    /// Where this host may keep its memory. The config's folder is often read-only.
    fn files(&self, look: &Look) -> [PathBuf; 2] {
        let owner = format!("{:?}", (self.tool, &self.name, &self.folder, look.target));
        let id = Uuid::new_v5(&Uuid::NAMESPACE_URL, owner.as_bytes());
        [self.folder.join(".timewindow"), std::env::temp_dir()]
            .map(|folder| folder.join(format!("timewindow-alerts-{id}.json")))
    }
}

/// The start of what a command printed.
#[derive(Default)]
struct Said(Vec<u8>);

impl Said {
    const BYTES: usize = 4096;
}

impl Sink for Said {
    fn write(&mut self, _: Stream, bytes: &[u8]) -> std::ops::ControlFlow<()> {
        self.0.extend(bytes.iter().take(Self::BYTES - self.0.len()));
        std::ops::ControlFlow::Continue(())
    }
}

/// Another user's file could silence an alert, or make one up.
fn read_own(path: &Path) -> Option<Memory> {
    let owner = fs::symlink_metadata(path).ok()?.uid();
    let text = (owner == rustix::process::geteuid().as_raw()).then(|| fs::read(path));
    serde_json::from_slice(&text?.ok()?).ok()
}

fn write_own(files: &[PathBuf], memory: &Memory) {
    let json = serde_json::to_string(memory).expect("it is plain data");
    if !(files.iter()).any(|path| file::replace(path, &json, 0o600).is_ok()) {
        tracing::warn!("no file can remember this alert, so it may be sent again");
    }
}
