//! libpq's password file: lines of `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The lines of a password file, as their fields.
pub(crate) struct Passfile(Vec<Vec<Field>>);

#[derive(Default)]
struct Field {
    text: Vec<u8>,
    /// `\*` is a star, and no wildcard.
    has_escape: bool,
}

impl Passfile {
    /// As in libpq, one that is missing, or open to the group or to others, does not count.
    pub(crate) fn read(path: &Path) -> Option<Self> {
        let is_private =
            |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o77 == 0;
        if !fs::metadata(path).is_ok_and(is_private) {
            return None;
        }
        let bytes = fs::read(path).ok()?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let lines = bytes.split(|byte| *byte == b'\n');
        let lines = lines.filter(|line| !line.starts_with(b"#"));
        Some(Self(lines.map(fields).collect()))
    }

    /// The password of each line that matches a host, port, database and user. `None` matches any.
    pub(crate) fn matching(&self, wanted: [Option<&str>; 4]) -> impl Iterator<Item = &[u8]> {
        let matches = |(field, wanted): (&Field, Option<&str>)| {
            (field.text == b"*" && !field.has_escape)
                || wanted.is_none_or(|wanted| field.text == wanted.as_bytes())
        };
        let lines = self.0.iter();
        lines
            .filter(move |line| line.iter().zip(wanted).all(matches))
            .filter_map(|line| Some(&*line.get(4)?.text))
    }
}

fn fields(line: &[u8]) -> Vec<Field> {
    let mut bytes = line.strip_suffix(b"\r").unwrap_or(line).iter();
    let (mut fields, mut field) = (Vec::new(), Field::default());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => fields.push(std::mem::take(&mut field)),
            b'\\' => {
                field.text.push(*bytes.next().unwrap_or(byte));
                field.has_escape = true;
            }
            _ => field.text.push(*byte),
        }
    }
    fields.push(field);
    fields
}
