//! A table that a checkpoint holds as runs, and the two ways to resume from one.
//!
//! - A program *adopts* the runs unread if it wrote them. So does any other program, if the types are the same and
//!   [plain](is_plain), since no edit can have changed those. That takes no time however large the runs are.
//! - Otherwise it *reloads* the table: it reads every pair, with all the checks that a small table gets. So does a store
//!   that must see its pairs, to set their timers, and any table whose [`Layout`] is not by key.

use std::any::type_name;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use dataflow_core::Cause;
use dataflow_core::codec::{Data, is_plain, key_bytes_of_pair, key_of_pair, raw_values, restore};
use dataflow_core::key::KeyHash;
use serde::{Deserialize, Serialize};
use zlib_rs::crc32::crc32;

use super::inspect::pair;
use super::tables::same_key;
use crate::disk::{Cut, Entry, HashRange, KeyCounts, Run, SameKey, Scan, View};
use crate::key::Key;
use crate::windowed::TimeRange;

/// A table that is reloaded is read in pieces of about so many bytes.
const PIECE_BYTES: usize = 256 << 10;

/// How many entries are checked before a table is adopted.
const SAMPLES: usize = 64;

/// What the entries of a table's runs are.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Layout {
    /// Each has all the pairs of one key.
    #[default]
    Keys,
    /// Each is `((key, name), value)`, and stands for the pair `(key, (name, value))`. So a key can have many.
    Entries,
    /// Each is a chunk of pairs, in their order. So many pairs of the first have been `taken` out of the queue.
    Queue { taken: usize },
}

impl Layout {
    fn is_keys(&self) -> bool {
        *self == Self::Keys
    }
}

/// A table on its way into a checkpoint.
pub(crate) struct TableCut {
    pub range: TimeRange,
    pub layout: Layout,
    pub cut: Cut,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedTable {
    start: i64,
    end: i64,
    #[serde(default, skip_serializing_if = "Layout::is_keys")]
    layout: Layout,
    /// See [`StoreTypes::program`].
    program: Option<u32>,
    /// See [`StoreTypes::plain`].
    plain: Option<u32>,
    /// The oldest first.
    runs: Vec<SavedRun>,
    keys: KeyCounts,
    /// One for each of the `runs`, once they are written or opened.
    #[serde(skip)]
    views: Vec<View>,
    /// In a checkpoint that is being taken, the runs that are still to come, and the types in them.
    #[serde(skip)]
    cut: Option<(Cut, StoreTypes)>,
    /// In one that is being reloaded, whether each key still has the hash that it was saved with.
    #[serde(skip)]
    has_same_hashes: OnceLock<Result<bool, String>>,
}

#[derive(Serialize, Deserialize)]
struct SavedRun {
    file: String,
    hashes: HashRange,
    /// About how many bytes of the file are within those hashes.
    len: u64,
}

/// What is known of a keyed store's types, without the types.
#[derive(Clone, Copy)]
pub(super) struct StoreTypes {
    name: &'static str,
    is_plain: fn() -> bool,
    same_key: SameKey,
    hash_of: fn(&[u8]) -> Result<KeyHash, Cause>,
    read: fn(&[u8]) -> Result<(), Cause>,
}

impl StoreTypes {
    pub fn of<K: Key + Data, S: Data>() -> Self {
        Self {
            name: type_name::<(K, S)>(),
            is_plain: is_plain::<(K, S)>,
            same_key: same_key::<K>,
            hash_of: |pairs| key_of_pair::<K>(pairs).map(|key| KeyHash::of(&key)),
            read: |pairs| restore(pairs, [pairs], |_: (K, S)| Ok(())),
        }
    }

    /// A checksum of the types' names, and of the length and the head of the executable. The head has its build id.
    fn program(self) -> Option<u32> {
        static EXECUTABLE: LazyLock<io::Result<u32>> = LazyLock::new(|| {
            let file = File::open(executable()?)?;
            let mut bytes = file.metadata()?.len().to_le_bytes().to_vec();
            file.take(64 << 10).read_to_end(&mut bytes).map(|_| crc32(0, &bytes))
        });
        EXECUTABLE.as_ref().ok().map(|&executable| crc32(executable, self.name.as_bytes()))
    }

    /// A checksum of the types' names, if they are plain.
    fn plain(self) -> Option<u32> {
        (self.is_plain)().then(|| crc32(0, self.name.as_bytes()))
    }

    fn has_same_hash(self, entry: &Entry<'_>) -> Result<bool, Cause> {
        Ok((self.hash_of)(entry.pairs)?.get() == entry.hash)
    }
}

/// The file that the job's code is in. It is an error if that is a shared library, which may change without its program.
fn executable() -> io::Result<PathBuf> {
    if !cfg!(target_os = "linux") {
        return std::env::current_exe();
    }
    // This is the running program, even if an upgrade has replaced its file.
    let link = PathBuf::from("/proc/self/exe");
    let (name, code) = (fs::read_link(&link)?, (executable as *const ()).addr());
    let has_code = |mapping: &str| {
        let mut ends = mapping.split(['-', ' ']).map(|address| usize::from_str_radix(address, 16));
        matches!((ends.next(), ends.next()), (Some(Ok(start)), Some(Ok(end))) if (start..end).contains(&code))
    };
    let maps = fs::read_to_string("/proc/self/maps")?;
    let is_own = maps.lines().any(|mapping| has_code(mapping) && mapping.ends_with(&*name.to_string_lossy()));
    if is_own { Ok(link) } else { Err(io::Error::other("the job is in a shared library")) }
}

impl SavedTable {
    pub(super) fn new(TableCut { range: TimeRange { start, end }, layout, cut }: TableCut, types: StoreTypes) -> Self {
        let (program, plain, runs, keys, views, has_same_hashes) = Default::default();
        Self { start, end, layout, program, plain, runs, keys, views, cut: Some((cut, types)), has_same_hashes }
    }

    pub fn range(&self) -> TimeRange {
        TimeRange::new(self.start, self.end)
    }

    pub fn is_queue(&self) -> bool {
        matches!(self.layout, Layout::Queue { .. })
    }

    pub fn size(&self) -> u64 {
        self.runs.iter().map(|run| run.len).sum()
    }

    pub fn has_keys(&self) -> bool {
        self.keys.total() > 0
    }

    /// Whether its table has yet to write some rows.
    pub fn is_owed_rows(&self) -> bool {
        self.cut.as_ref().is_some_and(|(cut, _)| !cut.is_closed())
    }

    /// Waits until its runs are written.
    pub fn complete(&mut self) -> Result<(), Cause> {
        let Some((cut, types)) = self.cut.take() else { return Ok(()) };
        (self.program, self.plain) = (types.program(), types.plain());
        (self.views, self.keys) = cut.wait()?;
        let saved = |view: &View| SavedRun { file: view.run.name(), hashes: view.hashes, len: view.bytes() };
        self.runs = self.views.iter().map(saved).collect();
        Ok(())
    }

    /// Puts its runs into the `folder` of a checkpoint. `earlier` is that of the checkpoint before.
    pub fn publish(
        &mut self,
        folder: &Path,
        earlier: Option<&Path>,
        process: usize,
    ) -> Result<(), (PathBuf, io::Error)> {
        self.views.drain(..).try_for_each(|View { run, .. }| {
            run.publish(folder, earlier, process).map_err(|error| (folder.join(run.name()), error))
        })
    }

    /// Its runs, for a checkpoint that must copy them.
    pub fn take_runs(&mut self) -> impl Iterator<Item = Arc<Run>> {
        self.views.drain(..).map(|view| view.run)
    }

    /// The names of its files. A manifest cannot lead outside its folder by them.
    pub fn run_names(&self) -> impl Iterator<Item = String> {
        self.runs.iter().map(|run| Path::new(&run.file).file_name().unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Opens its runs in the `folder` of a checkpoint. Other tables may have `opened` them already.
    pub fn open(&mut self, folder: &Path, opened: &mut HashMap<PathBuf, Arc<Run>>) -> Result<(), (PathBuf, io::Error)> {
        for SavedRun { file, hashes, .. } in &self.runs {
            let path = folder.join(Path::new(file).file_name().unwrap_or_default());
            if !opened.contains_key(&path) {
                opened.insert(path.clone(), Run::open(&path).map_err(|error| (path.clone(), error))?.into());
            }
            self.views.extend(View::whole(Arc::clone(&opened[&path])).within(*hashes));
        }
        Ok(())
    }

    /// The runs and the counts of its keys within `hashes`, if this program can use them unread.
    pub(super) fn to_adopt(
        &self,
        hashes: HashRange,
        types: StoreTypes,
    ) -> Result<Option<(Vec<View>, KeyCounts)>, Cause> {
        let is_same_program = self.program.is_some() && self.program == types.program();
        let is_same_plain = || self.plain.is_some() && self.plain == types.plain();
        if !self.layout.is_keys() || !(is_same_program || is_same_plain()) || !self.samples_fit(types)? {
            return Ok(None);
        }
        let views: Vec<View> = self.views.iter().filter_map(|view| view.within(hashes)).collect();
        let counts = self.keys.within(hashes, &views, types.same_key)?;
        Ok(Some((views, counts)))
    }

    /// Whether its first few entries can be read, and have the hashes that they were saved with. A key's `Hash` may differ
    /// from run to run, or from release to release.
    fn samples_fit(&self, types: StoreTypes) -> Result<bool, Cause> {
        let (mut scan, mut wanted) = (Scan::new(&self.views, HashRange::ALL, types.same_key), SAMPLES);
        while wanted > 0
            && let Some(entries) = scan.next_live()?
        {
            for entry in entries.iter().take(wanted) {
                if !types.has_same_hash(entry)? || (types.read)(entry.pairs).is_err() {
                    return Ok(false);
                }
            }
            wanted = wanted.saturating_sub(entries.len());
        }
        Ok(true)
    }

    /// Reads at least the pairs of all keys that now have a hash within `hashes`.
    pub(super) fn reload(
        &self,
        hashes: HashRange,
        types: StoreTypes,
        same_entry: Option<SameKey>,
    ) -> Result<Pieces, Cause> {
        if !self.layout.is_keys() {
            return Ok(self.scan(HashRange::ALL, same_entry.unwrap_or(same_bytes)));
        }
        let check = || self.check_hashes(types).map_err(|cause| cause.to_string());
        let can_skip = hashes != HashRange::ALL && self.has_same_hashes.get_or_init(check).clone()?;
        Ok(self.scan(if can_skip { hashes } else { HashRange::ALL }, types.same_key))
    }

    fn check_hashes(&self, types: StoreTypes) -> Result<bool, Cause> {
        let mut scan = Scan::new(&self.views, HashRange::ALL, types.same_key);
        while let Some(entries) = scan.next_live()? {
            for entry in &entries {
                if !types.has_same_hash(entry)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Reads all its pairs, without their types. Keys are told apart by their bytes.
    pub(super) fn pieces(&self) -> Pieces {
        self.scan(HashRange::ALL, same_bytes)
    }

    fn scan(&self, hashes: HashRange, same_key: SameKey) -> Pieces {
        Pieces { scan: Scan::new(&self.views, hashes, same_key), layout: self.layout }
    }
}

fn same_bytes(one: &[u8], other: &[u8]) -> Result<bool, Cause> {
    Ok(key_bytes_of_pair(one) == key_bytes_of_pair(other))
}

/// The pairs of a saved table.
pub(super) struct Pieces {
    scan: Scan,
    layout: Layout,
}

impl Pieces {
    /// The next few.
    pub fn next(&mut self) -> Result<Option<Vec<u8>>, Cause> {
        /// MessagePack's header of two values.
        const PAIR: &[u8] = &[0x92];

        let mut piece = Vec::new();
        while piece.len() < PIECE_BYTES
            && let Some(entries) = self.scan.next_live()?
        {
            for Entry { pairs, .. } in entries {
                match &mut self.layout {
                    Layout::Keys | Layout::Queue { taken: 0 } => piece.extend_from_slice(pairs),
                    Layout::Entries => {
                        let [named, value] = pair(pairs)?;
                        let [key, name] = pair(named)?;
                        [PAIR, key, PAIR, name, value].iter().for_each(|bytes| piece.extend_from_slice(bytes));
                    }
                    Layout::Queue { taken } => {
                        for pair in raw_values(pairs).skip(mem::take(taken)) {
                            piece.extend_from_slice(pair?);
                        }
                    }
                }
            }
        }
        Ok(Some(piece).filter(|piece| !piece.is_empty()))
    }
}
