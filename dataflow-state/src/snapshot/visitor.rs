//! How the stores of a chain are saved and loaded.

use std::marker::PhantomData;

use dataflow_core::codec::Data;
use dataflow_core::kind::Kind;
use dataflow_core::panics::Blame;
use dataflow_core::{Cause, Subtask};

use super::holds::Holds;
use super::saved_table::SavedTable;
use super::store::{AnyStore, Broadcast, KeyedStore, ListState, Listed, Loading, Merge, Unbuilt, Unkeyed};
use super::upgrade::{self, Migration, OldValues, Upgradable, Variables};
use super::{SpareBuffers, StatePart, Tender, WorkerSnapshot};

/// An operator whose state can be saved, as every operator of a `#![checkpointed]` job must be.
///
/// Its timers are saved in any case. A field that it does not list is built anew in each run.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say what state it keeps, so a `#![checkpointed]` job could not save it",
    label = "needs `Checkpointed`",
    note = "implement `dataflow::operator::Checkpointed`, and list each `KeyedState` there with `stores.add(name, ..)`"
)]
pub trait Checkpointed {
    /// Lists its stores. This is called to save them, to load them, and often in between to keep them within memory.
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause>;

    /// What generated code names to hold an operator to this trait, as with those in `dataflow::bounds`.
    #[doc(hidden)]
    fn check(_: &impl AsRef<Kind<Self>>)
    where
        Self: Sized,
    {
    }
}

/// The list of an operator's stores. See [`Checkpointed`].
pub struct Stores<'s> {
    word: &'s str,
    visit: &'s mut dyn FnMut(String, &mut dyn AnyStore) -> Result<(), Cause>,
    listed: Vec<String>,
}

impl Stores<'_> {
    /// Lists a [`KeyedState`](crate::KeyedState), whose keys and values are `Serialize` and `Deserialize`.
    ///
    /// It is saved under `name`. A store with a new name starts empty, and a job refuses to resume from a checkpoint
    /// that has values under a name which is no longer listed.
    pub fn add(&mut self, name: &str, store: &mut impl KeyedStore) -> Result<(), Cause> {
        if self.listed.iter().any(|listed| listed == name) {
            return Err(format!("it lists two stores as `{name}`; give each a name of its own").into());
        }
        self.listed.push(name.to_owned());
        self.add_as(&format!("state({name})"), store)
    }

    /// Lists a store that holds `what`.
    #[doc(hidden)]
    pub fn add_as(&mut self, what: &str, store: &mut impl KeyedStore) -> Result<(), Cause> {
        (self.visit)(format!("{what}{}", store.settings()), store)
    }

    /// Lists a store under the word of its operator, or of its window's aggregate.
    #[doc(hidden)]
    pub fn add_by_word(&mut self, store: &mut impl KeyedStore) -> Result<(), Cause> {
        self.add_as(self.word, store)
    }
}

/// Why a node's state could not be saved or loaded.
pub struct StateError {
    /// The node.
    pub node: usize,
    /// What went wrong.
    pub cause: Cause,
}

/// Saves or loads each store of a chain. The macro writes one closure that calls it with each store, for every purpose.
pub struct StateVisitor<'v> {
    purpose: Purpose<'v>,
}

pub(super) type Tour<'t> = &'t mut dyn FnMut(&mut StateVisitor<'_>) -> Result<(), StateError>;

/// Takes a store's node, its description, and the store.
type VisitStore<'v> = &'v mut dyn FnMut(usize, &str, &mut dyn AnyStore) -> Result<(), Cause>;

enum Purpose<'v> {
    Each(VisitStore<'v>),
    Save(&'v mut WorkerSnapshot, &'v SpareBuffers, &'v Subtask, &'v Tender),
    Load {
        node: usize,
        loading: Loading<'v>,
        /// The descriptions of the node's stores that did not match the part, or `None` once a store has taken it.
        declined: Option<Vec<String>>,
        /// The part as one of those stores can take it.
        upgraded: Option<Box<StatePart>>,
    },
}

impl StateVisitor<'_> {
    /// Calls `visit` with each store.
    pub(super) fn each(tour: Tour<'_>, visit: VisitStore<'_>) -> Result<(), StateError> {
        tour(&mut StateVisitor { purpose: Purpose::Each(visit) })
    }

    /// Adds every store to `snapshot`.
    pub(super) fn save(
        snapshot: &mut WorkerSnapshot,
        spares: &SpareBuffers,
        subtask: &Subtask,
        tender: &Tender,
        tour: Tour<'_>,
    ) -> Result<(), StateError> {
        tour(&mut StateVisitor { purpose: Purpose::Save(snapshot, spares, subtask, tender) })
    }

    /// Offers the bytes of a part to the stores of `node`, and fails if none takes them.
    pub(super) fn load(node: usize, loading: Loading<'_>, tour: Tour<'_>) -> Result<(), StateError> {
        let mut visitor =
            StateVisitor { purpose: Purpose::Load { node, loading, declined: Some(Vec::new()), upgraded: None } };
        tour(&mut visitor)?;
        match visitor.purpose {
            Purpose::Load { upgraded: Some(upgraded), .. } => {
                Self::load(node, Loading { part: &upgraded, ..loading }, tour)
            }
            Purpose::Load { declined: Some(declined), .. } => {
                Err(StateError { node, cause: unclaimed(loading, declined) })
            }
            _ => Ok(()),
        }
    }

    /// Follows the visits to a stage's stores, which may have gained or lost a `#[ttl]`.
    pub fn upgrade(&mut self, stage: Upgradable) -> Result<(), StateError> {
        self.upgrade_with(stage, None)
    }

    /// The same for a stage whose `#[state]` variables may have changed too. `make` gives their initial values, with
    /// those that it is given an old value for converted.
    pub fn upgrade_variables<V: Data>(
        &mut self,
        stage: Upgradable,
        _: Kind<V>,
        migrations: &[Migration],
        make: impl Fn(&OldValues<'_, V>) -> Result<V, Cause>,
    ) -> Result<(), StateError> {
        self.upgrade_with(
            stage,
            Some(Variables { migrations, make: &|old, out| upgrade::write_variables(&make, old, out) }),
        )
    }

    fn upgrade_with(&mut self, stage: Upgradable, variables: Option<Variables<'_>>) -> Result<(), StateError> {
        let is_dropped = |part: &StatePart| {
            let name = Holds::parse(&part.holds).entries_of();
            name.zip(variables).is_some_and(|(name, variables)| variables.migrations.contains(&(name, None)))
        };
        match &mut self.purpose {
            Purpose::Load { node, loading, declined, .. } if *node == stage.node && is_dropped(loading.part) => {
                *declined = None;
                Ok(())
            }
            Purpose::Load { node, loading, declined: Some(stores), upgraded } if *node == stage.node => {
                on_behalf_of(*node, || {
                    upgrade::rewrite(*loading, stores, stage, variables).map(|part| *upgraded = part.map(Box::new))
                })
            }
            _ => Ok(()),
        }
    }

    /// Visits a keyed store of `node`, which holds `what`.
    pub fn keyed(&mut self, node: usize, what: &str, store: &mut impl KeyedStore) -> Result<(), StateError> {
        on_behalf_of(node, || self.visit(node, format!("{what}{}", store.settings()), store))
    }

    /// Visits a store without keys. Such a store lies among the locals, which a trial does not build.
    pub fn list<S: ListState>(&mut self, node: usize, what: &str, store: Option<&mut S>) -> Result<(), StateError> {
        let Some(store) = store else { return self.unbuilt::<S::Saved>(node, what) };
        on_behalf_of(node, || self.visit(node, what.to_owned(), &mut Listed(store)))
    }

    /// Visits a variable of `#[broadcast_state]`.
    pub fn broadcast<T: Data>(&mut self, node: usize, what: &str, value: Option<&mut T>) -> Result<(), StateError> {
        let Some(value) = value else { return self.unbuilt::<T>(node, what) };
        on_behalf_of(node, || self.visit(node, what.to_owned(), &mut Broadcast(value)))
    }

    /// Visits the `#[state]` of a stream that is not keyed. Without a `merge`, the stage runs as one subtask.
    pub fn unkeyed<T: Data>(
        &mut self,
        node: usize,
        what: &str,
        value: &mut T,
        merge: Option<Merge<T>>,
    ) -> Result<(), StateError> {
        if let Purpose::Load { node: wanted, loading: Loading { state, part, .. }, .. } = &self.purpose
            && (*wanted == node && part.holds == what && state.parallelism > 1 && merge.is_none())
        {
            let remedy = "resume once as one subtask with only the lists, and then add the other variables";
            let trouble = format!("{} subtasks saved it, and only lists can be merged", state.parallelism);
            return Err(StateError { node, cause: format!("{trouble}; {remedy}").into() });
        }
        on_behalf_of(node, || self.visit(node, what.to_owned(), &mut Unkeyed(value, merge.unwrap_or(|_, _| ()))))
    }

    fn unbuilt<T: Data>(&mut self, node: usize, what: &str) -> Result<(), StateError> {
        on_behalf_of(node, || self.visit(node, what.to_owned(), &mut Listed(&mut Unbuilt::<T>(PhantomData))))
    }

    /// Visits the stores of an operator, which a job calls by `word`.
    pub fn operator(&mut self, node: usize, word: &str, operator: &mut impl Checkpointed) -> Result<(), StateError> {
        let visit = &mut |holds, store: &mut dyn AnyStore| self.visit(node, holds, store);
        on_behalf_of(node, || operator.stores(&mut Stores { word, visit, listed: Vec::new() }))
    }

    fn visit(&mut self, node: usize, holds: String, store: &mut dyn AnyStore) -> Result<(), Cause> {
        match &mut self.purpose {
            Purpose::Each(visit) => visit(node, &holds, store)?,
            Purpose::Save(snapshot, spares, subtask, tender) => {
                let (mut out, mut tables, types) =
                    (spares.take(node, subtask.index(), &holds), Vec::new(), store.types());
                store.tables(&mut |table| {
                    let cuts = table.save(&mut out, &tender.destination(node))?;
                    tables.extend(cuts.into_iter().filter_map(|cut| Some(SavedTable::new(cut, types?))));
                    Ok(())
                })?;
                store.save(&mut out)?;
                snapshot.add_with_tables(node, holds, out, tables);
            }
            Purpose::Load { node: wanted, .. } if *wanted != node => {}
            Purpose::Load { loading, declined, .. } if loading.part.holds == holds => {
                *declined = None;
                store.load(*loading)?;
            }
            Purpose::Load { declined: Some(declined), .. } => declined.push(holds),
            Purpose::Load { declined: None, .. } => {}
        }
        Ok(())
    }
}

/// Says what has become of a part that none of its node's `stores` takes. Timers, and stores that have a part of their
/// own, are no news.
fn unclaimed(Loading { state, part, .. }: Loading<'_>, mut stores: Vec<String>) -> Cause {
    stores.retain(|store| !Holds::parse(store).is_timers() && state.parts.iter().all(|saved| saved.holds != *store));
    let gone = format!("it had `{}`, and no longer keeps any", part.holds);
    if Holds::parse(&part.holds).is_timers() {
        return format!("{gone}; to keep the other state of a `process`, leave it an empty arm until they have fired")
            .into();
    }
    match stores.is_empty() {
        true => gone.into(),
        false => format!("it was `{}`, and is now `{}`", part.holds, stores.join("` and `")).into(),
    }
}

/// Runs code whose failure or panic is that of `node`.
fn on_behalf_of(node: usize, code: impl FnOnce() -> Result<(), Cause>) -> Result<(), StateError> {
    let blame = Blame(node);
    let outcome = code();
    blame.lift();
    outcome.map_err(|cause| StateError { node, cause })
}
