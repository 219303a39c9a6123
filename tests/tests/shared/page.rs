//! The status page, as a file and from a server.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use timewindow_tests::{App, Project, Reply};

const SECRET: &str = "hunter2-is-the-secret";
const HOSTILE: &str = "</pre><script>alert(1)</script>";

/// Has a route that works, and one whose only attempt fails.
fn dispatch(keys: &str) -> (App, Project) {
    let app = App::start(|call| match call.path.as_str() {
        "/fine" => Reply::ok("ok"),
        _ => Reply::status(500).body(format!("{HOSTILE}\nsent {SECRET}\nthe last words")),
    });
    let config = format!(
        "base_url = '{}'\nattempts = 1\n{keys}\n[routes]\n'/fine' = '* * * * *'\n\
         '/<img/src=x>' = '* * * * *'",
        app.url()
    );
    let project = Project::new(&[("dispatch.toml", &config)]).env("CRON_SECRET", SECRET);
    (app, project)
}

/// Checks the page of a job that works, and one that has a hostile name and output, and fails.
fn check(page: &str) {
    let (problems, others) = page.split_once(r#"id="others""#).expect(page);
    assert!(problems.contains("&#60;img/src=x&#62;") && others.contains("fine"));
    assert!(problems.contains("alert(1)") && problems.contains("the last words"));
    assert!(problems.contains("url(#Failed)") || problems.contains("url(#Mixed)"));
    assert!(page.starts_with("<!doctype html>") && page.ends_with("</html>"));
    assert!(page.contains("default-src 'none'; style-src 'sha256-"));
    for active in ["<script", "<img", "<link", "href=", SECRET] {
        assert!(!page.contains(active), "{active} is in {page}");
    }
}

#[test]
fn dispatch_shows_problems_first_as_text_and_with_their_remedy() {
    let (_app, project) = dispatch("");
    project.run("dispatch").exits(1);
    let page = project.run("dispatch status --html -").exits(1).stdout;
    check(&page);
    assert!(page.contains("<kbd>dispatch retry &#39;/&#60;img/src=x&#62;&#39;</kbd>"));
}

#[test]
fn a_state_with_no_tick_is_a_problem_and_is_not_created() {
    let (_app, project) = dispatch("");
    let page = project.run("dispatch status --html -").exits(1).stdout;
    assert!(page.contains(r#"<header class="red">"#));
    assert!(!project.path(".timewindow").exists());
}

#[test]
fn a_new_file_is_private_and_an_old_one_keeps_its_access() {
    let (_app, project) = dispatch("");
    let path = project.path("page.html");
    let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
    let status = project.run("dispatch status --html page.html --json");
    assert_eq!(status.exits(1).json()["ok"], false);
    assert_eq!(mode(), 0o600);

    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&path, project.path("link.html")).unwrap();
    project.run("dispatch").exits(1);
    project.run("dispatch status --html link.html").exits(1);
    check(&project.read("page.html"));
    assert_eq!(mode(), 0o640);

    project.run("dispatch status --html - --json").exits(2);
    let nowhere = project.run("dispatch status --html no/folder.html --json");
    assert!(nowhere.exits(1).json()["error"].is_string());
}
