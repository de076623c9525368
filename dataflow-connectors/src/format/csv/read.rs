//! The CSV source.

use std::marker::PhantomData;
use std::sync::Arc;

use dataflow_core::Cause;

use super::block::CsvBlock;
use super::check_delimiter;
use super::header::Start;
use super::layout::{Layout, Options};
use super::number::DecimalMark;
use super::quotes::Quotes;
use super::rows::Dialect;
use crate::FileSource;
use crate::format::lazy::{RowFormat, split_and_decode};
use crate::format::on_bad::{FailOnBad, KeepBad};
use crate::format::record_type::RecordType;
use crate::read::{BlockFormat, Input, PathArgument, Paths, ReadPosition, Readable, SavedLayout, TextFormat};
use crate::text::{Cut, Framing, Guess, Line, More, RangeCutter, RowCutter, RowRange, Stream};

/// A `T` for each row of a file, a folder, a glob or a pipe, through serde.
///
/// For a struct, each file's header and separator (`,`, `;`, `|` or a tab) are those that name its fields, in any letter
/// case and order. Titles above the header, other columns and empty rows are skipped. A tuple has no header.
///
/// A bad record fails the job with its file, line, column and cause, unless `.keep_bad()`.
pub fn read_csv<T>(paths: impl PathArgument<Value: Paths<impl Sized>>) -> FileSource<ReadCsv<T>> {
    FileSource::new(paths.value().to_paths(), ReadCsv { options: Options::default(), records: PhantomData })
}

/// The format of [`read_csv`].
pub struct ReadCsv<T, B = FailOnBad> {
    options: Options,
    records: PhantomData<fn() -> (T, B)>,
}

impl<T> FileSource<ReadCsv<T>> {
    /// Gives `Result<T, BadRecord>`, where a bad record would fail the job. A missing column still fails it.
    pub fn keep_bad(self) -> FileSource<ReadCsv<T, KeepBad>> {
        self.retyped()
    }
}

impl<T, B> FileSource<ReadCsv<T, B>> {
    /// The files have no header, and their columns are in the order of the record's fields.
    pub fn no_header(self) -> Self {
        self.with(|options| options.no_header = true)
    }

    /// The separator, which is otherwise found.
    pub fn delimiter(self, byte: u8) -> Self {
        self.with(|options| options.delimiter = Some(byte))
    }

    /// The files never put a field in quotes, so `"` is a character like any other and each line is a row.
    pub fn no_quotes(self) -> Self {
        self.with(|options| options.quotes = Quotes::None)
    }

    /// The files put fields in quotes as RFC 4180 says. This is only needed if a quoted field holds lines that look like
    /// rows, and either the separator is not `,` or `;`, or the file is divided among the processes of a cluster.
    pub fn quotes(self) -> Self {
        self.with(|options| options.quotes = Quotes::Standard)
    }

    /// Leaves out the first lines of each file.
    pub fn skip_lines(self, lines: usize) -> Self {
        self.with(|options| options.skip_lines = lines)
    }

    /// `1,234` is a fraction, and `1.234` a whole number.
    pub fn decimal_comma(self) -> Self {
        self.with(|options| options.decimal_mark = Some(DecimalMark::Comma))
    }

    /// `1.234` is a fraction, and `1,234` a whole number.
    pub fn decimal_point(self) -> Self {
        self.with(|options| options.decimal_mark = Some(DecimalMark::Point))
    }

    /// Drops the spaces around text. Those around a number never count.
    pub fn trim(self) -> Self {
        self.with(|options| options.trim = true)
    }

    /// Keeps the apostrophe of `'=1+2`, which is otherwise taken for the guard that [`write_csv`](crate::write_csv) adds.
    pub fn verbatim(self) -> Self {
        self.with(|options| options.verbatim = true)
    }

    /// Replaces bytes that cannot be decoded with `�`, where they would fail the job.
    pub fn lossy(self) -> Self {
        self.decode_lossily()
    }

    #[doc(hidden)]
    pub fn retyped<U, C>(self) -> FileSource<ReadCsv<U, C>> {
        self.map_format(|format| ReadCsv { options: format.options, records: PhantomData })
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.format_mut().options);
        self
    }
}

pub enum CsvFile {
    Stream(Box<CsvStream>),
    /// A file that processes divide, from after its first rows.
    Divided(RowCutter, Arc<Layout>),
}

pub enum CsvRows {
    Unread(RowRange),
    InBuffer(Line),
}

pub struct CsvStream {
    stream: Stream,
    /// If processes divide the file, gives its lines from an offset on.
    divide: Option<Divide>,
    lines_to_skip: usize,
    /// None until enough of the file has been seen.
    layout: Option<Arc<Layout>>,
    /// Until the file has given a row, a checkpoint saves it as unread, because a header alone does not identify a file.
    has_rows: bool,
}

type Divide = Box<dyn FnOnce(u64) -> Result<RangeCutter, Cause> + Send>;

fn row_cutter(lines: RangeCutter, dialect: Dialect, width: Option<usize>, options: Options) -> RowCutter {
    let guess =
        if options.quotes == Quotes::Standard { Guess::Never } else { width.map_or(Guess::AnyWidth, Guess::Width) };
    RowCutter::new(lines, dialect.framing(), guess)
}

impl CsvStream {
    /// The rest of a file that processes divide, once its layout and its first rows are known.
    fn divided(&mut self) -> Result<Option<CsvFile>, Cause> {
        let Some(divide) = self.divide.take_if(|_| self.has_rows) else { return Ok(None) };
        let (position, layout) = self.stream.position().zip(self.layout.as_ref()).expect("it has given a row");
        let width = layout.header.as_ref().map(|header| header.names.len());
        let rows = row_cutter(divide(position.offset)?, layout.dialect, width, layout.options);
        Ok(Some(CsvFile::Divided(rows, Arc::clone(layout))))
    }

    /// Reads once, and sets the layout if it now can.
    fn look_for_layout<T: RecordType>(&mut self, size: usize, options: Options) -> Result<More, Cause> {
        let known = self.stream.ahead().0.len();
        let more = self.stream.read_ahead(size)?;
        if more == More::AtOnce && self.stream.ahead().0.len() == known {
            return Ok(more);
        }
        if self.lines_to_skip > 0 {
            self.skip_lines();
        }
        let (bytes, first_line) = self.stream.ahead();
        if let Some((layout, header_len)) = (Start { bytes, first_line, more, options }).layout::<T>()? {
            self.stream.skip(header_len, layout.dialect.framing());
            self.layout = Some(Arc::new(layout));
        }
        Ok(more)
    }

    fn skip_lines(&mut self) {
        let bytes = self.stream.ahead().0;
        let mut kept_from = None;
        Framing::Lines.for_each_line(bytes, |line| match self.lines_to_skip {
            0 => kept_from = kept_from.or(Some(line.start)),
            _ => self.lines_to_skip -= 1,
        });
        self.stream.skip(kept_from.unwrap_or(bytes.len()), Framing::Lines);
    }
}

impl<T, B> TextFormat for ReadCsv<T, B> {}

impl<T, B> Readable for ReadCsv<T, B> {
    type Cutter = CsvFile;
}

impl<T, B> BlockFormat for ReadCsv<T, B>
where
    (T, B): RecordType,
{
    type Batch = <(T, B) as RecordType>::Batch;
    type Block = (Arc<Layout>, CsvRows);

    fn open(&self, mut input: Input) -> Result<CsvFile, Cause> {
        self.options.delimiter.map_or(Ok(()), check_delimiter)?;
        let stream = match (input.position().clone(), input.divided()?) {
            (ReadPosition::Start, file) => {
                let divide = file.map(|file| Box::new(|offset| file.ranges_from(offset)) as Divide);
                let lines_to_skip = self.options.skip_lines;
                CsvStream { stream: input.lines()?, divide, lines_to_skip, layout: None, has_rows: false }
            }
            (ReadPosition::Csv { text, layout }, Some(file)) => {
                let width = layout.header.as_ref().map(|header| header.names.len());
                let rows =
                    row_cutter(file.ranges_from(text.offset)?, layout.dialect(self.options), width, self.options);
                let layout = layout.restore::<(T, B)>(&rows.line(), self.options);
                return Ok(CsvFile::Divided(rows, Arc::new(layout)));
            }
            (ReadPosition::Csv { text, layout }, None) => {
                let stream = input.stream(Some(text), layout.dialect(self.options).framing())?;
                let layout = layout.restore::<(T, B)>(stream.ahead().1, self.options);
                CsvStream { stream, divide: None, lines_to_skip: 0, layout: Some(Arc::new(layout)), has_rows: true }
            }
            _ => return Err(input.other_format()),
        };
        Ok(CsvFile::Stream(Box::new(stream)))
    }

    fn position(&self, file: &CsvFile) -> ReadPosition {
        let begun = match file {
            CsvFile::Stream(file) => file.stream.position().zip(file.layout.as_ref()).filter(|_| file.has_rows),
            CsvFile::Divided(rows, layout) => rows.position().zip(Some(layout)),
        };
        begun.map_or(ReadPosition::Start, |(text, layout)| ReadPosition::Csv {
            text,
            layout: SavedLayout::of(layout).into(),
        })
    }

    fn cut(&self, file: &mut CsvFile, size: usize, buffer: &mut Vec<u8>) -> Result<Cut<Self::Block>, Cause> {
        if let CsvFile::Stream(stream) = file
            && let Some(divided) = stream.divided()?
        {
            *file = divided;
        }
        let file = match file {
            CsvFile::Stream(file) => file,
            CsvFile::Divided(rows, layout) => {
                return Ok(rows.cut(size, buffer)?.map(|range| (Arc::clone(layout), CsvRows::Unread(range))));
            }
        };
        if let Some(layout) = &file.layout {
            let cut = file.stream.cut(size, buffer)?;
            file.has_rows |= matches!(cut, Cut::Block { .. }) && buffer.iter().any(|byte| !b"\r\n".contains(byte));
            return Ok(cut.map(|line| (Arc::clone(layout), CsvRows::InBuffer(line))));
        }
        Ok(match (file.look_for_layout::<(T, B)>(size, self.options)?, &file.layout) {
            (More::Later, None) => Cut::Pending,
            (More::Never, None) => Cut::End,
            _ => Cut::Busy,
        })
    }

    fn decode(&self, block: Self::Block, buffer: &mut Vec<u8>, batch: &mut Self::Batch) -> Result<u64, Cause> {
        split_and_decode(self, block, buffer, batch)
    }
}

impl<T, B> RowFormat for ReadCsv<T, B>
where
    (T, B): RecordType,
{
    type Rows = CsvBlock;
    type Record = (T, B);

    fn split(&self, (layout, block): Self::Block, buffer: &mut Vec<u8>, rows: &mut CsvBlock) -> Result<usize, Cause> {
        let first = match block {
            CsvRows::Unread(range) => range.read(buffer)?,
            CsvRows::InBuffer(first) => first,
        };
        Ok(rows.split::<(T, B)>(&layout, first, buffer))
    }
}
