//! The file of a run. This is a released format, which docs/checkpoints.md describes.
//!
//! Hashes are evenly spread, so the run's range of hashes is cut into equal *blocks*, and a key's block is found by
//! arithmetic. Only the blocks' offsets and the filter stay in memory.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use dataflow_core::Cause;
use dataflow_core::prefetch::prefetch;
use zlib_rs::crc32::crc32;

use super::filter::Filter;
use super::folder::{OwnedFile, cannot, damaged};
use super::{Entry, HashRange, WorkingFolder};

/// The mean size of a block. A smaller one is quicker to read, and its offset takes more of the memory.
const BLOCK_BYTES: u64 = 1536;

const CHECKSUM_BYTES: usize = 4;

/// The words that end a file: the first and the last hash, the numbers of entries, offsets and filter words, and the
/// checksum of all that follows the blocks.
const TRAILER_WORDS: usize = 6;

/// An immutable file of entries, in the order of their hashes, with at most one for each key.
pub(crate) struct Run {
    file: File,
    path: PathBuf,
    /// `Some` if this run of the job wrote the file, which then goes with the last reference to it.
    _owned: Option<OwnedFile>,
    is_durable: AtomicBool,
    hashes: HashRange,
    entries: u64,
    /// Where each block starts, and where the last ends.
    offsets: Vec<u64>,
    filter: Filter,
}

/// The entries of a run within a range of hashes. After rescaling, the rest belong to other subtasks.
#[derive(Clone)]
pub(crate) struct View {
    pub run: Arc<Run>,
    pub hashes: HashRange,
}

impl View {
    pub fn whole(run: Arc<Run>) -> Self {
        Self { hashes: run.hashes, run }
    }

    pub fn within(&self, hashes: HashRange) -> Option<Self> {
        Some(Self { run: Arc::clone(&self.run), hashes: self.hashes.intersection(hashes)? })
    }

    /// About how many entries it has.
    pub fn entries(&self) -> u64 {
        self.share_of(self.run.entries)
    }

    /// About how many bytes its entries take.
    pub fn bytes(&self) -> u64 {
        self.share_of(self.run.offsets[self.run.blocks()])
    }

    /// Its share of the memory that its run takes.
    pub fn memory(&self) -> usize {
        self.share_of(8 * (self.run.offsets.len() + self.run.filter.words.len()) as u64) as usize
    }

    fn share_of(&self, whole: u64) -> u64 {
        (u128::from(whole) * u128::from(self.hashes.width())).div_ceil(self.run.hashes.width().into()) as u64
    }
}

impl Run {
    pub const EXTENSION: &str = "run";

    /// Opens a run of a checkpoint. Each block is checked when it is read.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, too_short) = (File::open(path)?, || io::Error::other("the file is too short"));
        let trailer_start = file.metadata()?.len().checked_sub(8 * TRAILER_WORDS as u64).ok_or_else(too_short)?;
        let trailer = read_words(&file, trailer_start, TRAILER_WORDS as u64, &mut 0)?;
        let [first, last, entries, offsets, words, expected] = trailer[..] else { return Err(too_short()) };
        let start = trailer_start.checked_sub(offsets.saturating_add(words).saturating_mul(8)).ok_or_else(wrong_sum)?;
        let mut checksum = 0;
        let offsets = read_words(&file, start, offsets, &mut checksum)?;
        let filter = Filter { words: read_words(&file, trailer_start - 8 * words, words, &mut checksum)? };
        read_words(&file, trailer_start, TRAILER_WORDS as u64 - 1, &mut checksum)?;
        if u64::from(checksum) != expected || offsets.last() != Some(&start) {
            return Err(wrong_sum());
        }
        let hashes = HashRange { first: first as u32, last: last as u32 };
        Ok(Self {
            file,
            path: path.to_owned(),
            _owned: None,
            is_durable: true.into(),
            hashes,
            entries,
            offsets,
            filter,
        })
    }

    /// The name of its file, which no other run has.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn is_empty(&self) -> bool {
        self.entries == 0
    }

    fn blocks(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(super) fn block_with(&self, hash: u32) -> usize {
        self.hashes.part_with(hash, self.blocks())
    }

    pub(super) fn offset(&self, block: usize) -> u64 {
        self.offsets[block]
    }

    /// Starts fetching what [`may_have`](Self::may_have) looks at.
    #[inline]
    pub(super) fn prefetch(&self, hash: u32) {
        if let Some(word) = self.filter.word(self.hashes, hash) {
            prefetch(std::ptr::from_ref(word).cast());
        }
    }

    #[inline]
    pub(super) fn may_have(&self, hash: u32) -> bool {
        self.filter.may_have(self.hashes, hash)
    }

    /// Reads some blocks, and leaves their entries in `buffer`, for [`take_entry`].
    pub(super) fn read(&self, blocks: Range<usize>, buffer: &mut Vec<u8>) -> Result<(), Cause> {
        let (offsets, mut kept) = (&self.offsets[blocks.start..=blocks.end], 0);
        self.read_checked(offsets, buffer)?;
        for block in places(offsets) {
            let entries = block.start..block.end - CHECKSUM_BYTES;
            if kept < entries.start {
                buffer.copy_within(entries.clone(), kept);
            }
            kept += entries.len();
        }
        buffer.truncate(kept);
        Ok(())
    }

    /// Reads the blocks between `offsets` as they are in the file.
    fn read_checked(&self, offsets: &[u64], buffer: &mut Vec<u8>) -> Result<(), Cause> {
        buffer.resize((offsets[offsets.len() - 1] - offsets[0]) as usize, 0);
        read_at(&self.file, buffer, offsets[0]).map_err(cannot("read", &self.path))?;
        let is_whole = |block: Range<usize>| {
            let parts = buffer[block].split_last_chunk::<CHECKSUM_BYTES>();
            parts.is_some_and(|(entries, checksum)| crc32(0, entries) == u32::from_le_bytes(*checksum))
        };
        if places(offsets).all(is_whole) { Ok(()) } else { Err(damaged(&self.path)) }
    }

    /// Gives the file a durable copy in `folder`: a hard link if it can. `earlier` is a folder that may have one already.
    pub fn publish(&self, folder: &Path, earlier: Option<&Path>, process: usize) -> io::Result<()> {
        let (name, target) = (self.name(), folder.join(self.name()));
        // After rescaling, several subtasks list one run.
        let links_from =
            |path: &Path| fs::hard_link(path, &target).err().is_none_or(|it| it.kind() == ErrorKind::AlreadyExists);
        if earlier.is_some_and(|earlier| links_from(&earlier.join(&name))) {
            return Ok(());
        }
        if links_from(&self.path) {
            return if self.is_durable.swap(true, SeqCst) { Ok(()) } else { self.file.sync_all() };
        }
        // Another process may be copying it too.
        let temporary = folder.join(format!("{name}.{process}"));
        let mut copy = File::create(&temporary)?;
        self.copy_to(&mut copy)?;
        copy.sync_all()?;
        fs::rename(temporary, target)
    }

    /// Copies the file, and fails at any block that is damaged.
    pub fn copy_to(&self, copy: &mut impl Write) -> io::Result<()> {
        const BYTES_AT_ONCE: u64 = 1 << 20;
        let (mut buffer, mut rest) = (Vec::new(), &self.offsets[..]);
        while rest.len() > 1 {
            let blocks = rest.partition_point(|offset| offset - rest[0] < BYTES_AT_ONCE).min(rest.len() - 1);
            self.read_checked(&rest[..=blocks], &mut buffer).map_err(io::Error::other)?;
            copy.write_all(&buffer)?;
            rest = &rest[blocks..];
        }
        write_index(copy, self.hashes, self.entries, &self.offsets, &self.filter)
    }
}

/// Where the blocks between `offsets` lie, counted from the first. Empty blocks are left out.
fn places(offsets: &[u64]) -> impl Iterator<Item = Range<usize>> {
    let place = |offset: u64| (offset - offsets[0]) as usize;
    offsets.windows(2).map(move |ends| place(ends[0])..place(ends[1])).filter(|block| !block.is_empty())
}

/// Takes the first entry off what [`Run::read`] gave.
#[inline]
pub(super) fn take_entry<'b>(bytes: &mut &'b [u8]) -> Option<Entry<'b>> {
    let (hash, mut rest) = bytes.split_first_chunk()?;
    let mut header = u64::from(*rest.split_off_first()?);
    if header == LONG {
        header = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
    }
    let pairs = rest.split_off(..(header >> 1) as usize)?;
    *bytes = rest;
    Some(Entry { hash: u32::from_le_bytes(*hash), is_tombstone: header & 1 == 1, pairs })
}

/// An entry's header is twice its length, and one more for a tombstone. It is one byte, or else this byte and then eight.
const LONG: u64 = 255;

/// What a run is expected to hold. Only the range of hashes must be right.
pub(super) struct Estimate {
    pub hashes: HashRange,
    pub entries: u64,
    pub bytes: u64,
    pub filter_bits: usize,
}

pub(super) struct RunWriter {
    file: BufWriter<File>,
    owned: OwnedFile,
    hashes: HashRange,
    blocks: usize,
    entries: u64,
    /// The last is where `block` starts.
    offsets: Vec<u64>,
    block: Vec<u8>,
    filter: Filter,
}

impl RunWriter {
    pub fn new(
        folder: Arc<WorkingFolder>,
        Estimate { hashes, entries, bytes, filter_bits }: Estimate,
    ) -> Result<Self, Cause> {
        let (file, owned) = folder.create(Run::EXTENSION)?;
        let blocks = (bytes / BLOCK_BYTES).min(entries).clamp(1, u32::MAX.into()) as usize;
        let mut offsets = Vec::with_capacity(blocks + 1);
        offsets.push(0);
        let file = BufWriter::with_capacity(256 << 10, file);
        let filter = Filter::new(entries, filter_bits);
        Ok(Self { file, owned, hashes, blocks, entries: 0, offsets, block: Vec::new(), filter })
    }

    /// Adds entries, which come in the order of their hashes.
    pub fn add(&mut self, entries: &[Entry<'_>]) -> Result<(), Cause> {
        for &Entry { hash, is_tombstone, pairs } in entries {
            self.go_to(self.hashes.part_with(hash, self.blocks)).map_err(cannot("write", &self.owned.path))?;
            self.filter.add(self.hashes, hash);
            self.block.extend(hash.to_le_bytes());
            let header = (pairs.len() as u64) << 1 | u64::from(is_tombstone);
            self.block.push(header.min(LONG) as u8);
            if header >= LONG {
                self.block.extend(header.to_le_bytes());
            }
            self.block.extend_from_slice(pairs);
        }
        self.entries += entries.len() as u64;
        Ok(())
    }

    /// Ends the blocks before `block`.
    #[inline]
    fn go_to(&mut self, block: usize) -> io::Result<()> {
        while self.offsets.len() <= block {
            if !self.block.is_empty() {
                self.block.extend(crc32(0, &self.block).to_le_bytes());
                self.file.write_all(&self.block)?;
            }
            self.offsets.push(self.offsets[self.offsets.len() - 1] + self.block.len() as u64);
            self.block.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Run, Cause> {
        self.write_end().map_err(cannot("write", &self.owned.path))?;
        let Self { file, owned, hashes, entries, offsets, filter, .. } = self;
        let (file, path) = (file.into_parts().0, owned.path.clone());
        Ok(Run { file, path, _owned: Some(owned), is_durable: false.into(), hashes, entries, offsets, filter })
    }

    fn write_end(&mut self) -> io::Result<()> {
        self.go_to(self.blocks)?;
        write_index(&mut self.file, self.hashes, self.entries, &self.offsets, &self.filter)?;
        self.file.flush()
    }
}

/// Writes all that follows a run's blocks.
fn write_index(
    file: &mut impl Write,
    hashes: HashRange,
    entries: u64,
    offsets: &[u64],
    filter: &Filter,
) -> io::Result<()> {
    let trailer = [hashes.first.into(), hashes.last.into(), entries, offsets.len() as u64, filter.words.len() as u64];
    let mut checksum = 0;
    for words in [offsets, &filter.words, &trailer].into_iter().flat_map(|words| words.chunks(WORDS_AT_ONCE)) {
        let bytes: Vec<[u8; 8]> = words.iter().map(|word| word.to_le_bytes()).collect();
        checksum = crc32(checksum, bytes.as_flattened());
        file.write_all(bytes.as_flattened())?;
    }
    file.write_all(&u64::from(checksum).to_le_bytes())
}

const WORDS_AT_ONCE: usize = 1 << 14;

/// Reads `count` words, and adds them to a checksum.
fn read_words(file: &File, start: u64, count: u64, checksum: &mut u32) -> io::Result<Vec<u64>> {
    let (count, mut words, mut bytes) = (count as usize, Vec::new(), Vec::new());
    words.try_reserve_exact(count)?;
    while words.len() < count {
        bytes.resize(WORDS_AT_ONCE.min(count - words.len()), [0; 8]);
        read_at(file, bytes.as_flattened_mut(), start + 8 * words.len() as u64)?;
        *checksum = crc32(*checksum, bytes.as_flattened());
        words.extend(bytes.iter().map(|&word| u64::from_le_bytes(word)));
    }
    Ok(words)
}

fn wrong_sum() -> io::Error {
    io::Error::other("its checksum is wrong")
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
    if read == buffer.len() { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
