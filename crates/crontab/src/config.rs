//! Writing a crontab's lines as a config, in their order.
//!
//! What is set above the first job becomes the file's default. A later variable holds only for the
//! jobs below it, so each of those sections repeats it.

use std::collections::BTreeMap;

use timewindow::Zone;
use timewindow_config::{MAX_FILE_BYTES, misreads_redirection};
use timewindow_output::text;
use toml_writer::{ToTomlKey, ToTomlValue};

use crate::job::Job;
use crate::line::{Kind, Line};
use crate::name::Names;
use crate::variable::Variable;
use crate::{BLANKS, Import, Remark, Section, TooLarge};

/// How imported jobs are run, in sentences. The config starts with them too.
pub const POLICY: [&str; 3] = [
    "As under cron, each firing gets one attempt and no time limit.",
    "Unlike cron, bundle makes up for missed firings with one run. Give a job a `cap` if late is useless to it.",
    "A job never overlaps itself, and inherits bundle's variables, but another `user` gets no secret that is not in `required_env`.",
];

const SH: &str = "/bin/sh";
const BASH: &str = "/bin/bash";
/// Runs the command `$1` in the shell `$0` with the input `$2`, so that none of them needs quoting.
const WITH_INPUT: &str = r#"printf %s "$2" | "$0" -c "$1""#;

pub(crate) fn write(lines: &[Line], host_zone: &Zone) -> Result<Import, TooLarge> {
    let first_job = lines.iter().take_while(|line| line.job().is_none()).count();
    let jobs = lines.iter().filter_map(Line::job);
    let mut writer = Writer {
        import: Import::default(),
        names: Names::new(jobs.map(|job| &*job.command)),
        host_zone,
        zone: Ok(host_zone.clone()),
        defaults: lines[..first_job].iter().filter_map(setting).collect(),
        later: BTreeMap::new(),
    };
    let last_job = lines.iter().rposition(|line| line.job().is_some());
    writer.look_up_zone();
    let top = writer.scope();
    writer.header(&top);
    for (index, line) in lines.iter().enumerate() {
        match &line.kind {
            Kind::Blank => writer.gap(),
            Kind::Comment(comment) => writer.comment(comment),
            Kind::Variable(variable) if last_job.is_some_and(|last| last < index) => {
                let remark =
                    "it is below the last job, so no job gets it; if one should, add it to `env`";
                writer.remark(line, remark.to_owned());
                writer.quote(line);
            }
            Kind::Variable(variable) => writer.variable(line, *variable, first_job < index),
            Kind::Job(job) => writer.job(line, job, title(&lines[..index]), &top),
            Kind::Unusable(why) => writer.leave_out(line, why),
        }
        writer.import.secrets.add_strays(line.text);
        if let Kind::Variable(variable) = line.kind
            && variable.looks_secret()
        {
            writer.import.secrets.add(variable.value);
        }
        if MAX_FILE_BYTES < writer.import.config.len() as u64 {
            return Err(TooLarge::Config);
        }
    }
    Ok(writer.import)
}

/// Variables by name, each with the number of the line that set it last.
type Variables<'a> = BTreeMap<&'a str, (usize, &'a str)>;

struct Writer<'a> {
    import: Import,
    names: Names<'a>,
    host_zone: &'a Zone,
    /// What `CRON_TZ` says so far.
    zone: Result<Zone, String>,
    defaults: Variables<'a>,
    later: Variables<'a>,
}

/// What the variables so far mean to cron itself.
struct Scope<'a> {
    shell: &'a str,
    cwd: &'a str,
    zone: Result<Zone, String>,
}

impl<'a> Writer<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        let (_, value) = self.later.get(name).or(self.defaults.get(name))?;
        Some(*value).filter(|value| !value.trim().is_empty())
    }

    /// Once for each setting, since an unknown name is compared with every zone's.
    fn look_up_zone(&mut self) {
        self.zone = match self.get("CRON_TZ") {
            Some(name) => Zone::named(name).map_err(|error| error.to_string()),
            None => Ok(self.host_zone.clone()),
        };
    }

    fn scope(&self) -> Scope<'a> {
        let home = self.get("HOME").filter(|home| home.starts_with('/'));
        Scope {
            shell: self.get("SHELL").unwrap_or(SH),
            cwd: home.unwrap_or("~"),
            zone: self.zone.clone(),
        }
    }

    fn header(&mut self, top: &Scope) {
        self.comment(" Imported from a crontab. Try `bundle check`, then `bundle watch`.");
        for sentence in POLICY {
            self.comment(&format!(" {sentence}"));
        }
        self.gap();
        self.comment(" A first start looks back only this far.");
        self.key("tick", "1m");
        self.comment(" Where runs are recorded. In a container, name a volume or a server.");
        self.comment(r#" state = "/data/bundle.db""#);
        self.comment(" Relays lines without their `[section]` prefix, as JSON logs need.");
        self.comment(r#" output = "raw""#);
        self.gap();
        // UTC is left unsaid unless the crontab says it, so that a `TZ` at run time is still remarked on.
        match &top.zone {
            Ok(zone) if !zone.is_utc() || self.defaults.contains_key("CRON_TZ") => {
                self.key("timezone", zone.name())
            }
            _ => self.comment(r#" timezone = "UTC""#),
        }
        self.key("cwd", top.cwd);
        self.key("shell", [top.shell, "-c"]);
        if !self.defaults.contains_key("SHELL") {
            self.env("SHELL", SH);
        }
        self.gap();
    }

    fn variable(&mut self, line: &Line<'a>, variable: Variable<'a>, is_later: bool) {
        let Variable { name, value, .. } = variable;
        let zone = self.zone.clone().unwrap_or_else(|_| Zone::utc());
        if let Some(remark) = variable.remark(&zone, self.host_zone) {
            self.remark(line, remark);
        }
        if variable.looks_secret() {
            self.remark(line, format!(
                "`{name}` looks secret, and its value is now in the config; before you share that, move it to \
                 bundle's environment, and name it in `required_env`"
            ));
        }
        if is_later {
            self.later.extend(setting(line));
            if name == "CRON_TZ" {
                self.look_up_zone();
            }
        } else if self.defaults.get(name) == Some(&(line.number, value)) {
            self.env(name, value);
        } else {
            self.comment(&format!(" No job gets this: {}", line.text));
        }
    }

    fn job(&mut self, line: &Line, job: &Job, title: Option<&str>, top: &Scope) {
        let Scope { mut shell, cwd, .. } = self.scope();
        let zone = match self.zone.clone() {
            Ok(zone) => zone,
            Err(error) => {
                return self.leave_out(line, &format!("in the `CRON_TZ` above it, {error}"));
            }
        };
        let schedule = match job.schedule(&zone) {
            Ok(schedule) => schedule,
            Err(error) => return self.leave_out(line, &error.to_string()),
        };
        job.remarks()
            .for_each(|remark| self.remark(line, remark.to_owned()));
        if misreads_redirection(&[shell, "-c", &job.command].map(String::from)) {
            shell = BASH;
            self.remark(line, format!(
                "it now runs in {BASH}, since `sh` may read its `&>` as `&` and hide a failure; where there is no \
                 bash, write `> FILE 2>&1` and remove its `shell`"
            ));
        }
        if job.input.is_some() {
            self.quote(line);
        }
        let name = self.names.next(title, &job.command);
        self.push(&format!("[sections.{}]", name.to_toml_key()));
        self.import.sections.push(Section {
            name,
            line: line.number,
        });
        self.key("schedule", &schedule);
        self.command(job, shell, top);
        self.key("timeout", "none");
        if !job.is_at_reboot() {
            self.key("attempts", 1);
            if top.zone.as_ref().unwrap_or(&Zone::utc()).name() != zone.name() {
                self.key("timezone", zone.name());
            }
        }
        if let Some(user) = job.user {
            self.key("user", user);
        }
        if cwd != top.cwd {
            self.key("cwd", cwd);
        }
        for (name, (_, value)) in self.later.clone() {
            self.env(name, value);
        }
        self.gap();
    }

    fn command(&mut self, job: &Job, shell: &str, top: &Scope) {
        let line = job.command.trim_end_matches(BLANKS);
        match &job.input {
            Some(input) => self.key(
                "command",
                [SH, "-c", WITH_INPUT, shell, &job.command, input],
            ),
            // A string would be trimmed, and here the space at its edge counts.
            None if line.ends_with('\\') || line != line.trim() => {
                self.key("command", [shell, "-c", &job.command])
            }
            None => {
                self.key("command", line);
                if shell != top.shell {
                    self.key("shell", [shell, "-c"]);
                }
            }
        }
    }

    fn leave_out(&mut self, line: &Line, why: &str) {
        self.comment(&format!(" LEFT OUT, line {}: {why}", line.number));
        self.quote(line);
        self.record(line, true, why.to_owned());
    }

    fn remark(&mut self, line: &Line, message: String) {
        self.comment(&format!(" Line {}: {message}", line.number));
        self.record(line, false, message);
    }

    fn record(&mut self, line: &Line, left_out: bool, message: String) {
        self.import.remarks.push(Remark {
            line: line.number,
            left_out,
            message,
        });
    }

    fn env(&mut self, name: &str, value: &str) {
        self.key(&format!("env.{}", name.to_toml_key()), value);
    }

    fn key(&mut self, key: &str, value: impl ToTomlValue) {
        self.push(&format!("{key} = {}", value.to_toml_value()));
    }

    fn quote(&mut self, line: &Line) {
        self.comment(&format!(" {}", line.text));
    }

    /// TOML allows no control character in a comment but a tab.
    fn comment(&mut self, comment: &str) {
        self.push(&format!("#{}", text::inert(&comment.replace('\t', " "))));
    }

    fn gap(&mut self) {
        if !self.import.config.ends_with("\n\n") {
            self.push("");
        }
    }

    fn push(&mut self, line: &str) {
        self.import.config.extend([line, "\n"]);
    }
}

fn setting<'a>(line: &Line<'a>) -> Option<(&'a str, (usize, &'a str))> {
    match line.kind {
        Kind::Variable(variable) if variable.reaches_jobs() => {
            Some((variable.name, (line.number, variable.value)))
        }
        _ => None,
    }
}

/// The comment that ends the lines `above` a job, unless it is only the end of a longer one.
fn title<'a>(above: &[Line<'a>]) -> Option<&'a str> {
    let mut comments = above.iter().rev().map_while(|line| match line.kind {
        Kind::Comment(comment) => Some(comment),
        _ => None,
    });
    comments.next().filter(|_| comments.next().is_none())
}
