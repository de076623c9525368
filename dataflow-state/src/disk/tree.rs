//! The layers of one table, and the cut that a checkpoint makes through them.

use std::mem;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use dataflow_core::Cause;
use dataflow_core::codec::Encoder;

use super::filter::MOST_BITS_PER_KEY;
use super::memtable::{Frozen, Index, Memtable};
use super::merge::{Merge, choose};
use super::run::take_entry;
use super::writing::{Promise, Writing};
use super::{Entry, HashRange, KeyCounts, SameKey, Scan, View, WorkingFolder};

/// A writer waits while so many memtables are frozen.
const MOST_FROZEN: usize = 2;

/// A writer waits for a merge while there are more layers than this.
const MOST_LAYERS: usize = 64;

/// With no lookups, a run costs only an open file. So runs of one size are then left alone until there are more than these.
const MOST_UNREAD_RUNS: usize = MOST_LAYERS - 8;

/// The least and the most memory that a memtable takes before it is frozen.
const MEMTABLE_BYTES: (usize, usize) = (2 << 10, 32 << 20);

pub(crate) struct Tree {
    folder: Arc<WorkingFolder>,
    same_key: SameKey,
    /// See [`Memtable::freeze`].
    expect: fn(&Encoder),
    memtable_bytes: usize,
    filter_bits: usize,
    /// The newest entries.
    memtable: Memtable,
    /// The oldest first.
    layers: Vec<Layer>,
    counts: KeyCounts,
    cut: Option<OpenCut>,
    /// The layers that are being merged. They are below any open cut, so they keep their places.
    merging: Option<(Range<usize>, Writing)>,
    /// Whether any lookup has been made.
    is_read: bool,
    block: Vec<u8>,
}

enum Layer {
    Frozen { entries: Arc<Frozen>, index: Index, writing: Writing },
    Written(View),
}

impl Layer {
    fn view(&self) -> Option<View> {
        if let Self::Written(view) = self { Some(view.clone()) } else { None }
    }

    fn entries(&self) -> u64 {
        match self {
            Self::Frozen { entries, .. } => entries.len() as u64,
            Self::Written(view) => view.entries(),
        }
    }

    fn promise(&self) -> Promise {
        match self {
            Self::Frozen { writing, .. } => writing.run.clone(),
            Self::Written(view) => Promise::kept(view.clone()),
        }
    }
}

/// What an entry does to its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Add = 1,
    Replace = 0,
    Remove = -1,
}

/// A cut that is still owed entries. Those are older than all that has been written since the cut began.
struct OpenCut {
    memtable: Memtable,
    /// How many layers are below it.
    layers: usize,
    counts: KeyCounts,
    cut: Cut,
}

/// A table as it was at a barrier, once it has written all that it owes.
#[derive(Clone, Default)]
pub(crate) struct Cut(Arc<OnceLock<Result<ClosedCut, String>>>);

struct ClosedCut {
    runs: Vec<Promise>,
    counts: KeyCounts,
}

impl Cut {
    /// A cut of one run that has been written. Each of the run's entries counts as a key.
    pub fn of(view: View) -> Self {
        let mut counts = KeyCounts::default();
        counts.change(0, view.entries() as i64);
        Self(Arc::new(Ok(ClosedCut { runs: vec![Promise::kept(view)], counts }).into()))
    }

    pub fn is_closed(&self) -> bool {
        self.0.get().is_some()
    }

    /// Waits until its runs are written, and gives them with the oldest first.
    pub fn wait(&self) -> Result<(Vec<View>, KeyCounts), Cause> {
        let ClosedCut { runs, counts } = self.0.wait().as_ref().map_err(String::as_str)?;
        Ok((runs.iter().map(Promise::wait).collect::<Result<_, _>>()?, counts.clone()))
    }
}

impl Tree {
    pub fn new(folder: Arc<WorkingFolder>, same_key: SameKey, expect: fn(&Encoder)) -> Self {
        let (memtable, layers, counts, cut, merging, is_read, block) = Default::default();
        let (memtable_bytes, filter_bits) = (MEMTABLE_BYTES.1, MOST_BITS_PER_KEY);
        Self {
            folder,
            same_key,
            expect,
            memtable_bytes,
            filter_bits,
            memtable,
            layers,
            counts,
            cut,
            merging,
            is_read,
            block,
        }
    }

    /// A tree with the same settings and no entries.
    pub fn emptied(&self) -> Self {
        let empty = Self::new(Arc::clone(&self.folder), self.same_key, self.expect);
        Self { memtable_bytes: self.memtable_bytes, filter_bits: self.filter_bits, ..empty }
    }

    /// Sizes its memtables and filters for a table of so many `keys` that may take `allowance` bytes in all. Gives the
    /// bytes that are left for the table's rows.
    pub fn fit(&mut self, allowance: usize, keys: usize) -> usize {
        self.memtable_bytes = (allowance / 16).clamp(MEMTABLE_BYTES.0, MEMTABLE_BYTES.1);
        // This is a quarter of the allowance, in bits.
        self.filter_bits = (allowance.saturating_mul(2) / keys.max(1)).min(MOST_BITS_PER_KEY);
        allowance.saturating_sub((MOST_FROZEN + 1) * self.memtable_bytes + self.memory_of_runs())
    }

    pub fn memory_of_runs(&self) -> usize {
        self.layers.iter().filter_map(Layer::view).map(|view| view.memory()).sum()
    }

    /// Adds an entry. One that `is_owed` goes below the open cut.
    #[inline]
    pub fn add(
        &mut self,
        hash: u32,
        change: Change,
        is_owed: bool,
        write: &mut dyn FnMut(&mut Encoder) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        self.counts.change(hash, change as i64);
        let memtable = match self.cut.as_mut().filter(|_| is_owed) {
            Some(cut) => {
                cut.counts.change(hash, change as i64);
                &mut cut.memtable
            }
            None => &mut self.memtable,
        };
        memtable.add(hash, change == Change::Remove, write)?;
        if memtable.memory() >= self.memtable_bytes { self.make_room(is_owed) } else { Ok(()) }
    }

    #[cold]
    fn make_room(&mut self, is_owed: bool) -> Result<(), Cause> {
        self.tend()?;
        while self.frozen().count() >= MOST_FROZEN {
            self.frozen().take(1).try_for_each(|writing| writing.run.wait().map(drop))?;
            self.tend()?;
        }
        while let Some((_, writing)) = self.merging.as_ref().filter(|_| self.layers.len() > MOST_LAYERS) {
            writing.run.wait()?;
            self.tend()?;
        }
        self.freeze(is_owed)
    }

    fn frozen(&self) -> impl Iterator<Item = &Writing> {
        self.layers
            .iter()
            .filter_map(|layer| if let Layer::Frozen { writing, .. } = layer { Some(writing) } else { None })
    }

    /// Whether more owed entries might have to wait for the disk.
    pub fn is_behind(&self) -> bool {
        let is_half_full = self.cut.as_ref().is_some_and(|cut| 2 * cut.memtable.memory() >= self.memtable_bytes);
        is_half_full
            && (self.frozen().count() >= MOST_FROZEN || self.merging.is_some() && self.layers.len() > MOST_LAYERS)
    }

    /// Starts writing the newest memtable, or that of the open cut.
    fn freeze(&mut self, of_cut: bool) -> Result<(), Cause> {
        let mut top = self.layers.len();
        let (memtable, place) = match self.cut.as_mut().filter(|_| of_cut) {
            Some(cut) => (&mut cut.memtable, &mut cut.layers),
            None => (&mut self.memtable, &mut top),
        };
        if memtable.is_empty() {
            return Ok(());
        }
        let (entries, index) = mem::take(memtable).freeze(self.expect);
        let entries = Arc::new(entries);
        let (shared, folder) = (Arc::clone(&entries), Arc::clone(&self.folder));
        let (filter_bits, same_key) = (self.filter_bits, self.same_key);
        let writing = Writing::start(move |_| shared.write(folder, filter_bits, same_key))?;
        self.layers.insert(*place, Layer::Frozen { entries, index, writing });
        *place += 1;
        Ok(())
    }

    /// Takes in the runs that have been written, and starts a merge if one is worth it.
    pub fn tend(&mut self) -> Result<(), Cause> {
        for layer in &mut self.layers {
            if let Layer::Frozen { writing, .. } = layer
                && writing.run.is_ready()
            {
                *layer = Layer::Written(writing.run.wait()?);
            }
        }
        if let Some((merged, writing)) = self.merging.take_if(|(_, writing)| writing.run.is_ready()) {
            let (view, before) = (writing.run.wait()?, self.layers.len());
            self.layers.splice(merged, (!view.run.is_empty()).then_some(Layer::Written(view)));
            if let Some(cut) = &mut self.cut {
                cut.layers -= before - self.layers.len();
            }
        }
        if self.merging.is_none() { self.start_merge() } else { Ok(()) }
    }

    fn start_merge(&mut self) -> Result<(), Cause> {
        let below_cut = &self.layers[..self.cut.as_ref().map_or(self.layers.len(), |cut| cut.layers)];
        let (views, keys): (Vec<View>, _) = (below_cut.iter().map_while(Layer::view).collect(), self.counts.total());
        let fan_in = if self.is_read || views.len() > MOST_UNREAD_RUNS { 4 } else { usize::MAX };
        let Some(chosen) = choose(&views, keys, fan_in) else { return Ok(()) };
        // Each newer entry may have removed a key that these runs still have. The merged run gets its number of blocks from
        // this count, and a block is held in memory whole.
        let in_memory = self.memtable.len() + self.cut.as_ref().map_or(0, |cut| cut.memtable.len());
        let most_keys = keys + in_memory as u64 + self.layers[chosen.end..].iter().map(Layer::entries).sum::<u64>();
        let (views, has_oldest) = (views[chosen.clone()].to_vec(), chosen.start == 0);
        let merge = Merge { views, has_oldest, most_keys, filter_bits: self.filter_bits, same_key: self.same_key };
        let folder = Arc::clone(&self.folder);
        self.merging = Some((chosen, Writing::start(move |is_cancelled| merge.run(folder, is_cancelled))?));
        Ok(())
    }

    /// Shows `accepts` the entries with this hash, the newest first, until it accepts one.
    pub fn find(&mut self, hash: u32, accepts: &mut dyn FnMut(Entry<'_>) -> Result<bool, Cause>) -> Result<(), Cause> {
        self.is_read = true;
        for layer in &self.layers {
            if let Layer::Written(view) = layer
                && view.hashes.contains(hash)
            {
                view.run.prefetch(hash);
            }
        }
        if accepts_any(self.memtable.find(hash), accepts)? {
            return Ok(());
        }
        for place in (0..=self.layers.len()).rev() {
            let is_found = match self.layers.get_mut(place) {
                Some(Layer::Frozen { entries, index, .. }) => accepts_any(entries.find(index, hash), accepts)?,
                Some(Layer::Written(View { run, hashes })) if hashes.contains(hash) && run.may_have(hash) => {
                    let block = run.block_with(hash);
                    run.read(block..block + 1, &mut self.block)?;
                    let mut bytes = &self.block[..];
                    let entries = std::iter::from_fn(|| take_entry(&mut bytes)).skip_while(|entry| entry.hash < hash);
                    accepts_any(entries.take_while(|entry| entry.hash == hash), accepts)?
                }
                _ => false,
            };
            let cut = self.cut.as_mut().filter(|cut| cut.layers == place);
            if is_found || cut.map_or(Ok(false), |cut| accepts_any(cut.memtable.find(hash), accepts))? {
                break;
            }
        }
        Ok(())
    }

    /// Begins a cut above all the entries so far.
    pub fn open_cut(&mut self) -> Cut {
        let (memtable, cut) = (mem::take(&mut self.memtable), Cut::default());
        self.cut = Some(OpenCut { memtable, layers: self.layers.len(), counts: self.counts.clone(), cut: cut.clone() });
        cut
    }

    pub fn has_open_cut(&self) -> bool {
        self.cut.is_some()
    }

    /// Whether it owes nothing, and no memtable is being written.
    pub fn is_idle(&self) -> bool {
        self.cut.is_none() && self.frozen().next().is_none()
    }

    /// Ends the cut, which is owed nothing more.
    pub fn close_cut(&mut self) -> Result<(), Cause> {
        self.freeze(true)?;
        if let Some(OpenCut { layers, counts, cut, .. }) = self.cut.take() {
            let runs = self.layers[..layers].iter().map(Layer::promise).collect();
            cut.0.get_or_init(|| Ok(ClosedCut { runs, counts }));
        }
        Ok(())
    }

    /// Ends the cut, and makes its checkpoint fail.
    pub fn abandon_cut(&mut self, reason: String) {
        if let Some(OpenCut { cut, .. }) = self.cut.take() {
            cut.0.get_or_init(|| Err(reason));
        }
    }

    /// Takes over the runs of a checkpoint, none of whose keys it has.
    pub fn adopt(&mut self, views: Vec<View>, counts: &KeyCounts) {
        self.layers.extend(views.into_iter().map(Layer::Written));
        self.counts.add(counts);
    }

    /// Proves that every value which may have been looked up was read as it had been written. This is for a tree that
    /// is about to be dropped, since it forgets the newest entries.
    pub fn verify(&mut self) -> Result<(), Cause> {
        if !self.is_read {
            return Ok(());
        }
        self.frozen().try_for_each(|writing| writing.run.wait().map(drop))?;
        mem::take(&mut self.memtable).freeze(self.expect).0.verify()
    }

    /// Reads all its keys. It must have no open cut.
    pub fn into_scan(mut self) -> Result<Scan, Cause> {
        self.merging = None;
        self.freeze(false)?;
        let views: Vec<View> = self.layers.iter().map(|layer| layer.promise().wait()).collect::<Result<_, _>>()?;
        Ok(Scan::new(&views, HashRange::ALL, self.same_key))
    }
}

#[inline]
fn accepts_any<'e>(
    entries: impl Iterator<Item = Entry<'e>>,
    accepts: &mut dyn FnMut(Entry<'_>) -> Result<bool, Cause>,
) -> Result<bool, Cause> {
    for entry in entries {
        if accepts(entry)? {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_keeps_its_blocks_small_while_the_removal_of_all_keys_is_in_memory() {
        let folder = std::env::temp_dir().join(format!("dataflow-tree-{}", fastrand::u64(..)));
        let mut tree = Tree::new(WorkingFolder::new(folder.clone()).into(), |one, other| Ok(one == other), |_| ());
        let hash = |key: u32| key.wrapping_mul(0x9E37_79B9);
        for key in 0..2000 {
            tree.add(hash(key), Change::Add, false, &mut |out| out.put_pair(&key, &"x".repeat(1000))).unwrap();
            if key % 1000 == 999 {
                tree.freeze(false).unwrap();
            }
        }
        for key in 0..2000 {
            tree.add(hash(key), Change::Remove, false, &mut |out| out.put_pair(&key, &())).unwrap();
        }
        tree.frozen().for_each(|writing| drop(writing.run.wait().unwrap()));
        tree.tend().unwrap();
        let run = tree.merging.as_ref().unwrap().1.run.wait().unwrap().run;
        let block = run.block_with(hash(7));
        assert!(run.offset(block + 1) - run.offset(block) < 64 << 10);
        drop((tree, run));
        std::fs::remove_dir_all(folder).unwrap();
    }
}
