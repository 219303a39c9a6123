//! `dispatch` and `bundle`, each with three pieces of work that are due once.

use timewindow_tests::{App, Project, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Dispatch,
    Bundle,
}

pub const TOOLS: [Tool; 2] = [Tool::Dispatch, Tool::Bundle];
pub const ALL_WORK: [&str; 3] = ["a", "b", "c"];

pub struct Ticks {
    pub project: Project,
    tool: Tool,
    app: App,
}

impl Ticks {
    /// `settings` are top-level keys.
    pub fn new(tool: Tool, settings: &str) -> Self {
        let app = App::ok();
        let routes = ALL_WORK
            .map(|name| format!("'/{name}' = '*/5 * * * *'\n"))
            .concat();
        let sections = ALL_WORK
            .map(|name| {
                format!("{name} = {{ command = 'echo {name} >> done', interval = '1d' }}\n")
            })
            .concat();
        let is_named = settings.contains("name =");
        let name = if is_named { "" } else { "name = 'bundle'" };
        let project = Project::new(&[
            ("dispatch.toml", &format!("{settings}\n[routes]\n{routes}")),
            (
                "bundle.toml",
                &format!("{name}\n{settings}\n[sections]\n{sections}"),
            ),
        ]);
        let project = project
            .env("CRON_BASE_URL", app.url())
            .env("CRON_SECRET", "cron-s3cret");
        Self { project, tool, app }
    }

    pub fn tick(&self) -> Run {
        self.project.command(match self.tool {
            Tool::Dispatch => "dispatch --at 2026-06-01T12:01:00Z",
            Tool::Bundle => "bundle run",
        })
    }

    /// Each piece of work, as often as it was done.
    pub fn done(&self) -> Vec<String> {
        let called = self
            .app
            .calls()
            .into_iter()
            .map(|call| call.path[1..].to_owned());
        let mut done: Vec<_> = called
            .chain(self.project.read("done").lines().map(str::to_owned))
            .collect();
        done.sort();
        done
    }
}
