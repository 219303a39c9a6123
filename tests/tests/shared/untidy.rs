//! The examples as people really save and type them.

use serde_json::Value;
use timewindow_tests::Project;

const FILES: [(&str, &str); 4] = [
    ("dispatch", "dispatch.toml"),
    ("dispatch", "vercel.json"),
    ("collectd", "collectd.toml"),
    ("bundle", "bundle.toml"),
];

#[test]
fn an_untidy_file_gives_the_clean_result() {
    let respellings: [&[(&str, &str)]; 6] = [
        &[("\n", "\r\n")],
        &[("\n", " \t\n\n")],
        &[(" = ", "\t=\t")],
        &[(" * * *\"", "  *\t* * \"")],
        &[("Europe/Berlin", " europe/BERLIN ")],
        &[
            ("570s", "9.5 Minutes"),
            ("\"2h\"", "\"PT2H\""),
            ("\"5m\"", "\" 300S \""),
            ("90d", "90 days"),
        ],
    ];
    for (tool, file) in FILES {
        let project = Project::example(tool);
        let (text, clean) = (project.read(file), meaning(&project, tool));
        let respelled = respellings.iter().map(|changes| {
            // A raw tab is not allowed inside a JSON string.
            let allowed = changes
                .iter()
                .filter(|(_, to)| !(file.ends_with("json") && to.contains("*\t")));
            allowed.fold(text.clone(), |text, (from, to)| text.replace(from, to))
        });
        for untidy in respelled.chain([format!("\u{feff}{text}"), text.trim_end().to_owned()]) {
            project.write(file, &untidy);
            assert_eq!(meaning(&project, tool), clean, "{file}:\n{untidy}");
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_as_meant_is_refused_with_the_cause() {
    for (tool, file) in FILES {
        let project = Project::example(tool);
        let text = project.read(file);
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for (bytes, cause) in [
            (utf16, "UTF-8"),
            (text.replace('"', "“").into_bytes(), file),
            (vec![b' '; (16 << 20) + 1], "16 MiB"),
        ] {
            project.write(file, bytes);
            project.run(&format!("{tool} check")).exits(2).says(cause);
        }
    }
}

/// What `check` understood, less what moves with the clock.
fn meaning(project: &Project, tool: &str) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, _| !["next", "firings"].contains(&key.as_str()));
                fields.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut understood = project.run(&format!("{tool} check --json")).exits(0).json();
    strip(&mut understood);
    understood
}
