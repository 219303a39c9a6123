//! What real monitors make of our pings and metrics.

use timewindow_tests::{App, Project, free_port, require, wait_until};

#[test]
fn a_start_ping_states_that_it_has_no_body() {
    let app = App::ok();
    let config = format!(
        "ping_url = '{}/key'\nsections.a.command = 'true'",
        app.url()
    );
    Project::new(&[("bundle.toml", &config)])
        .run("bundle run")
        .exits(0);
    let calls = app.calls();
    let start = calls
        .iter()
        .find(|call| call.path.starts_with("/key/start"));
    assert_eq!(start.unwrap().header("content-length"), "0");
}

#[test]
fn configs_of_one_name_all_show_in_one_node_exporter() {
    let install = "apt-get install prometheus-node-exporter";
    let Some(exporter) = require("prometheus-node-exporter", install) else {
        return;
    };
    let project = Project::new(&[]);
    for (folder, command, keys, code) in [
        ("a", "bundle run", "sections.job.command = 'true'", 0),
        ("b", "bundle run", "sections.job.command = 'false'", 1),
        ("c", "collectd now", "sources.job.command = 'false'", 1),
    ] {
        let file = format!("{folder}/jobs.toml");
        project.write(&file, format!("metrics_file = '../{folder}.prom'\n{keys}"));
        project.run(&format!("{command} -c {file}")).exits(code);
    }

    let address = format!("127.0.0.1:{}", free_port());
    let _exporter = project
        .program(exporter)
        .args(["--collector.disable-defaults", "--collector.textfile"])
        .arg("--collector.textfile.directory=.")
        .arg(format!("--web.listen-address={address}"))
        .spawn();
    let mut page = String::new();
    wait_until("the exporter answers", || {
        let curl = project
            .program("curl")
            .args(["-s", &format!("http://{address}/metrics")]);
        page = curl.output().stdout;
        !page.is_empty()
    });
    let samples = |metric: &str| {
        let lines = page
            .lines()
            .filter(|line| line.starts_with(metric) && line.contains(r#"name="jobs""#));
        Vec::from_iter(lines.filter_map(|line| line.rsplit(' ').next()))
    };
    assert_eq!(
        samples("timewindow_last_exit_code"),
        ["0", "1", "1"],
        "{page}"
    );
    assert_eq!(samples("bundle_section_misses"), ["0", "1"], "{page}");
    assert!(page.contains("node_textfile_scrape_error 0"));
}
