//! Whom a child runs as.
//!
//! Accounts are read from `/etc/passwd` and `/etc/group`, since the C library's lookup loads plug-ins,
//! which a static binary cannot.

use std::path::PathBuf;
use std::{fs, io};

use rustix::process::{getegid, geteuid};

/// An account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    /// Its login name; its id, if it has none.
    pub name: String,
    /// Its home; `/`, if it has none.
    pub home: PathBuf,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    /// The group was asked for, and is not merely the account's own.
    insists_on_group: bool,
    groups: Vec<u32>,
}

/// Why a child cannot run as some user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UserError {
    /// No such account.
    #[error("there is no user `{0}` in /etc/passwd; add it, or give its ids as \"UID:GID\"")]
    UnknownUser(String),
    /// No such group.
    #[error("there is no group `{0}` in /etc/group; add it, or give its id")]
    UnknownGroup(String),
    /// This process may not become it.
    #[error(
        "only root can run a command as `{0}`; start as root or as that user, or remove `user`"
    )]
    NotRoot(String),
}

impl User {
    /// Finds `USER` or `USER:GROUP`, each a name or an id. Two ids need no account.
    ///
    /// # Errors
    /// If there is none, or this process is neither root nor that user.
    pub fn find(written: &str) -> Result<Self, UserError> {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
        let user = Self::among(written, &read("/etc/passwd"), &read("/etc/group"))?;
        (geteuid().is_root() || user.is_current())
            .then_some(user)
            .ok_or_else(|| UserError::NotRoot(written.to_owned()))
    }

    /// The account of this process, if it has one.
    pub fn current() -> Option<Self> {
        Self::find(&geteuid().as_raw().to_string()).ok()
    }

    fn among(written: &str, passwd: &str, group_file: &str) -> Result<Self, UserError> {
        let (user, group) = match written.split_once(':') {
            Some((user, group)) => (user, Some(group)),
            None => (written, None),
        };
        let unknown = || UserError::UnknownUser(user.to_owned());
        let (name, uid, own_gid, home) = match entry(passwd, user).as_deref() {
            Some(&[name, _, uid, gid, _, home, ..]) => (name, uid, id(gid), home),
            _ => (user, user, None, ""),
        };
        let uid = id(uid).ok_or_else(unknown)?;
        let gid = match group {
            Some(group) => id(entry(group_file, group).map_or(group, |fields| fields[2]))
                .ok_or_else(|| UserError::UnknownGroup(group.to_owned()))?,
            None => own_gid.ok_or_else(unknown)?,
        };
        let joined = entries(group_file)
            .filter(|fields| fields[3].split(',').any(|member| member.trim() == name))
            .filter_map(|fields| id(fields[2]).filter(|&other| other != gid));
        Ok(Self {
            name: name.to_owned(),
            home: if home.is_empty() { "/" } else { home }.into(),
            uid,
            gid,
            insists_on_group: group.is_some(),
            groups: [gid].into_iter().chain(joined).collect(),
        })
    }

    /// Whether this process already runs as it.
    pub fn is_current(&self) -> bool {
        self.uid == geteuid().as_raw() && (!self.insists_on_group || self.gid == getegid().as_raw())
    }

    /// Readies this thread to fork a child with the user's ids. On Linux each thread has its own.
    ///
    /// The standard library cannot give a child groups, and clears them unless it lacks the right to.
    /// The thread keeps its user id, or that user could signal this process.
    #[cfg(target_os = "linux")]
    pub(crate) fn lend_groups_to_thread(&self) -> io::Result<()> {
        use rustix::thread::{self, CapabilitySet, Gid};
        let groups = Vec::from_iter(self.groups.iter().copied().map(Gid::from_raw));
        let lend = || {
            thread::set_thread_groups(&groups)?;
            thread::set_thread_res_gid(Gid::from_raw(self.gid), None, None)?;
            let mut rights = thread::capabilities(None)?;
            rights.effective.remove(CapabilitySet::SETGID);
            thread::set_capabilities(None, rights)
        };
        lend().map_err(|error| io::Error::other(format!("cannot become `{}`: {error}", self.name)))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn lend_groups_to_thread(&self) -> io::Result<()> {
        Err(io::Error::other("a change of user needs Linux"))
    }
}

/// The lines of either file, in which the name comes first and the id third.
fn entries(file: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = file.lines().filter(|line| !line.starts_with('#'));
    lines
        .map(|line| Vec::from_iter(line.split(':')))
        .filter(|fields| 4 <= fields.len())
}

fn entry<'a>(file: &'a str, name_or_id: &str) -> Option<Vec<&'a str>> {
    let with = |field: usize| entries(file).find(|fields| fields[field] == name_or_id);
    with(0).or_else(|| with(2))
}

/// To the kernel the largest id means "no change", which would leave the child as root.
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_found_by_name_or_id_with_the_groups_that_list_it() {
        let passwd = "# old:x:7:7::/old:\n\napp:x:1000:100:The App,,,:/srv/app:/bin/false\n";
        let groups = "users:x:100:app\nvideo:x:44:apple\nmail:x:8:other,app\nbroken";
        let find = |written| {
            User::among(written, passwd, groups)
                .map(|user| (user.name, user.uid, user.groups, user.home))
        };
        for (written, name, uid, groups, home) in [
            ("app", "app", 1000, vec![100, 8], "/srv/app"),
            ("1000", "app", 1000, vec![100, 8], "/srv/app"),
            ("app:video", "app", 1000, vec![44, 100, 8], "/srv/app"),
            ("7:9", "7", 7, vec![9], "/"),
        ] {
            assert_eq!(find(written), Ok((name.into(), uid, groups, home.into())));
        }
        for written in ["ap", "7", "ap:users", ":", "4294967295:9"] {
            assert!(matches!(find(written), Err(UserError::UnknownUser(_))));
        }
        for written in ["app:", "app:vid", "app:4294967295"] {
            assert!(matches!(find(written), Err(UserError::UnknownGroup(_))));
        }
    }
}
