//! What a stage under `#[when]` needs, to be off.

use dataflow_core::key::{Carried, KeySelector, OwnedKey};

use super::{Kind, Lend};

/// A setting of a stage that is on.
pub fn switched_on<T>(setting: Option<T>) -> T {
    setting.expect("a stage that is on has its settings")
}

/// A record that passes by an operator, in the form in which the operator would give it.
#[inline(always)]
pub fn keep<B: Lend>(_: Kind<B>, record: B::Record<'_>) -> B::Owned {
    B::keep(record)
}

/// The same, for an operator whose stream stays keyed.
#[inline(always)]
pub fn keep_with_key<B: Lend, S: KeySelector<B>>(
    _: Kind<B>,
    selector: &S,
    (record, carried): (B::Record<'_>, Carried<<S::Column as Lend>::Record<'_>>),
) -> (B::Owned, Carried<OwnedKey<B, S>>) {
    let key = selector.view(&record, &carried.key).to_owned();
    (B::keep(record), Carried { hash: carried.hash, ahead: carried.ahead, key })
}
