//! `[notify]`: sending alerts to a URL or a command, and keeping those that could not be sent.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use timewindow_config::{Checked, CommandKeys, Table, Template};
use timewindow_http::{Client, HeaderValue, Method, Request, Url, header};
use timewindow_output::text;
use timewindow_process::{Deadline, Ending, Program, Sink, Stopper, Stream};
use timewindow_runner::store::Store;
use uuid::Uuid;

use crate::alert::{Local, message};
use crate::{Look, Memory, UrlError, url};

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
    local: Local,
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
            local: Local::default(),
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
        let owner = (self.tool, &self.name, &self.folder, look.target);
        let files = [self.folder.join(".timewindow"), env::temp_dir()];
        let files = files.map(|folder| folder.join(file_name(&owner)));
        let whole = stored.is_some();
        let local = self.local.read(&files);
        let mut kept = stored.or(local.clone()).unwrap_or_default();
        let mut memory = kept.clone();
        if let Some(local) = local.filter(|_| whole) {
            self.local.forget(&files);
            memory.absorb(local);
        }
        let mut keep = |memory: &Memory| match std::mem::replace(&mut kept, memory.clone()) {
            before if before == *memory => {}
            _ if whole => store(memory),
            _ => self.local.write(&files, memory),
        };
        memory.update(look);
        keep(&memory);
        if self.deliver(&memory, look, within).await {
            memory.mark_sent();
            keep(&memory);
        }
        !memory.has_unsent()
    }

    /// Like [`tell`](Self::tell), for a process that has no lease and remembers beside its `data`. Of the
    /// replicas that share a store, one sends each event.
    pub async fn tell_as_replica(
        &self,
        look: &Look<'_>,
        data: &Path,
        shared: Option<&Store>,
        within: Duration,
    ) -> bool {
        // It goes by the data alone, which says what there is to tell. That folder may be full.
        let data = data.canonicalize().unwrap_or_else(|_| data.to_owned());
        let files = [
            data.with_added_extension("alerts"),
            env::temp_dir().join(file_name(&data)),
        ];
        let before = self.local.read(&files).unwrap_or_default();
        let mut memory = before.clone();
        memory.update(look);
        if memory != before {
            self.local.write(&files, &memory);
        }
        if !memory.has_unsent() {
            return true;
        }
        let ours = match shared {
            Some(store) => memory.claim(store, within / 5).await,
            None => {
                let ours = memory.clone();
                memory.mark_sent();
                ours
            }
        };
        if !self.deliver(&ours, look, within).await {
            return false;
        }
        self.local.write(&files, &memory);
        if let Some(store) = shared {
            ours.settle(store, within / 5).await;
        }
        !memory.has_unsent()
    }

    /// Sends what `memory` has not, if anything.
    async fn deliver(&self, memory: &Memory, look: &Look<'_>, within: Duration) -> bool {
        if !memory.has_unsent() {
            return true;
        }
        let sent = self.send(message(memory, self.tool, &self.name, look), within);
        let warn = |error: &_| tracing::warn!("`notify` {error}; the alert is kept for later");
        sent.await.inspect_err(warn).is_ok()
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
        let launch = timewindow_process::Launch {
            stdin: Some(stdin.into()),
            ..command.into()
        };
        let run = timewindow_process::run(launch, program.leftovers, deadline, &stopper, said);
        Ok(run.await?.ending)
    }
}

/// Of the file in which this host keeps the memory of `owner`.
fn file_name(owner: &impl fmt::Debug) -> String {
    let id = Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("{owner:?}").as_bytes());
    format!("timewindow-alerts-{id}.json")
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
