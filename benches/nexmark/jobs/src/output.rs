//! Where a query's rows go: into a digest, and for a check into files too.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use nexmark_common::answer::{Digest, Field, Row};

pub struct Output {
    pub folder: PathBuf,
    writes_rows: bool,
    files: AtomicUsize,
    digest: Mutex<Digest>,
}

/// One subtask's share of the output.
pub struct Part<'a> {
    digest: Digest,
    total: &'a Mutex<Digest>,
    file: Option<BufWriter<File>>,
}

impl Output {
    pub fn new(folder: PathBuf, writes_rows: bool) -> Self {
        Self { folder, writes_rows, files: AtomicUsize::new(0), digest: Mutex::default() }
    }

    pub fn part(&self) -> io::Result<Part<'_>> {
        let path = self.folder.join(format!("{}.rows", self.files.fetch_add(1, Ordering::Relaxed)));
        let file = self.writes_rows.then(|| File::create(path)).transpose()?.map(BufWriter::new);
        Ok(Part { digest: Digest::default(), total: &self.digest, file })
    }

    pub fn digest(&self) -> Digest {
        *self.digest.lock().unwrap()
    }
}

impl Part<'_> {
    #[inline]
    pub fn add(&mut self, row: impl Row) -> io::Result<()> {
        self.digest.add(&row, 1);
        self.file.as_mut().map_or(Ok(()), |file| writeln!(file, "{}", line(&row)))
    }
}

impl Drop for Part<'_> {
    fn drop(&mut self) {
        self.digest.add_to(self.total);
    }
}

/// No text has a comma, so none needs quotes.
#[cold]
fn line(row: &impl Row) -> String {
    let mut fields = Vec::new();
    row.each_field(&mut |field| match field {
        Field::Number(number) => fields.push(number.to_string()),
        Field::Text(text) => fields.push(text.to_owned()),
    });
    fields.join(",")
}
