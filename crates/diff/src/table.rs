//! Any JSON as rows, and rows as a table for a terminal or as CSV.

use std::borrow::Cow;
use std::io::{self, Write};

use indexmap::IndexSet;
use timewindow_output::console::{Grid, Line};
use timewindow_output::text;

use crate::json::Json;

/// Each column's name, with the text in it.
pub type Row<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;

/// The rows have more columns between them than a table can.
#[derive(Debug, thiserror::Error)]
#[error("the rows have more than {MOST_COLUMNS} different columns")]
pub struct TooWide;

/// A row for each item of an array or line of a text, none for `null`, and one for anything else.
/// What is not an object has the one column `value`.
pub fn rows<'a>(data: Json<'a>) -> Box<dyn Iterator<Item = Row<'a>> + 'a> {
    let value = |cell| vec![("value".into(), cell)];
    let row = move |item: Json<'a>| match item.fields() {
        Some(fields) => Row::from_iter(fields.into_iter().map(|(name, it)| (name, it.cell()))),
        None => value(item.cell()),
    };
    if let Some(items) = data.items() {
        Box::new(items.into_iter().map(row))
    } else if let Some(text) = data.string() {
        let lines = Vec::from_iter(text.lines().map(String::from));
        Box::new(lines.into_iter().map(move |line| value(line.into())))
    } else {
        Box::new((!data.is_null()).then(|| row(data)).into_iter())
    }
}

/// The columns of rows that may not all have the same ones, in the order that they were met.
#[derive(Debug, Default)]
pub struct Columns(IndexSet<String>);

impl Columns {
    /// Adds those of `row`.
    ///
    /// # Errors
    /// When that makes too many.
    pub fn add(&mut self, row: &Row<'_>) -> Result<(), TooWide> {
        for (name, _) in row {
            if !self.0.contains(&**name) {
                self.0.insert(name.to_string());
            }
        }
        (self.0.len() <= MOST_COLUMNS).then_some(()).ok_or(TooWide)
    }

    /// A cell for each column.
    fn arrange<'a>(&self, row: Row<'a>) -> Vec<Cow<'a, str>> {
        let mut cells = vec![Cow::default(); self.0.len()];
        for (name, cell) in row {
            if let Some(index) = self.0.get_index_of(&*name) {
                cells[index] = cell;
            }
        }
        cells
    }
}

/// The [`rows`] of `data` in aligned columns. No rows give no lines.
///
/// # Errors
/// When they have too many columns.
pub fn lines(data: Json<'_>) -> Result<impl Iterator<Item = Line>, TooWide> {
    let mut columns = Columns::default();
    rows(data).try_for_each(|row| columns.add(&row))?;
    let mut grid = Grid::new(&Vec::from_iter(columns.0.iter().map(String::as_str)));
    for row in rows(data) {
        grid.push(columns.arrange(row).iter().map(|cell| Line::stored(cell)));
    }
    Ok(grid.into_lines().filter(move |_| !columns.0.is_empty()))
}

/// Writes CSV in which no cell is a formula, or anything for a terminal to obey.
pub struct Csv<W: Write> {
    out: csv::Writer<W>,
    columns: Columns,
}

impl<W: Write> Csv<W> {
    /// Writes the heading. The `leading` columns come first, and take a `_` if a row has their name.
    ///
    /// # Errors
    /// When `out` fails, here and in the other methods.
    pub fn new(out: W, leading: &[&str], columns: Columns) -> io::Result<Self> {
        let mut out = csv::Writer::from_writer(out);
        let leading = leading.iter().map(|name| {
            let mut name = (*name).to_owned();
            while columns.0.contains(&name) {
                name.push('_');
            }
            name
        });
        write(&mut out, leading.chain(columns.0.iter().cloned()))?;
        Ok(Self { out, columns })
    }

    /// Writes a row, after a cell for each of the leading columns.
    pub fn push(&mut self, leading: &[&str], row: Row<'_>) -> io::Result<()> {
        let leading = leading.iter().map(|cell| Cow::Borrowed(*cell));
        write(&mut self.out, leading.chain(self.columns.arrange(row)))
    }

    /// Writes what is still buffered.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn write(
    out: &mut csv::Writer<impl Write>,
    mut cells: impl Iterator<Item = impl AsRef<str>>,
) -> io::Result<()> {
    let written = cells.try_for_each(|cell| out.write_field(&*harmless(cell.as_ref())));
    let written = written.and_then(|()| out.write_record(None::<&[u8]>));
    written.map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        _ => io::ErrorKind::InvalidInput.into(),
    })
}

/// A spreadsheet that expects `;` or tabs sees no quotes, so for it a cell begins after each of
/// those, and on each line.
fn harmless(cell: &str) -> Cow<'_, str> {
    const BREAKS: [char; 3] = [';', '\t', '\n'];
    if !cell.contains(BREAKS) && !is_formula(cell) {
        return text::inert(cell);
    }
    let mut safe = String::new();
    for piece in cell.split_inclusive(BREAKS) {
        let line = piece.strip_suffix('\n');
        safe.extend((is_formula(piece) || (safe.is_empty() && is_formula(cell))).then_some('\''));
        safe += &text::inert(line.unwrap_or(piece));
        safe.extend(line.map(|_| '\n'));
    }
    safe.into()
}

fn is_formula(cell: &str) -> bool {
    let start = cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
    let is_number = || cell.starts_with('-') && Json::parse(cell).is_ok();
    start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !is_number()
}
