//! What the macro finds out about the iterators of a `#![checkpointed]` job, which must give the same items in every run.

use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::mpsc;

use dataflow_connectors::{hash_by_debug, hash_by_hash, hash_by_serialize};
use dataflow_core::connector::RecordHasher;
use serde::Serialize;

use super::{Probe, never};
use crate::{Elements, Generate, GenerateBlocking};

/// An iterator that takes its items out of a channel.
pub trait ChannelIterator {}

impl<T> ChannelIterator for mpsc::IntoIter<T> {}
impl<T> ChannelIterator for mpsc::Iter<'_, T> {}
impl<T> ChannelIterator for mpsc::TryIter<'_, T> {}
impl<T> ChannelIterator for crossbeam_channel::IntoIter<T> {}
impl<T> ChannelIterator for crossbeam_channel::Iter<'_, T> {}
impl<T> ChannelIterator for crossbeam_channel::TryIter<'_, T> {}

macro_rules! over_channels {
    ($($source:ident<$($function:ident,)? _>),*) => {$(
        impl<$($function,)? I: IntoIterator<IntoIter: ChannelIterator>> Probe<$source<$($function,)? I>> {
            /// Stands for the channel, which is not `Replay`.
            pub fn replayed(&self) -> &I {
                never()
            }
        }
    )*};
}
over_channels!(Elements<_>, Generate<F, _>, GenerateBlocking<F, _>);

/// `choose_hash(&hasher).function()` hashes records by the first of `Hash`, `Serialize` and `Debug` that they have.
/// Where the bound of one type's `function` does not hold, the call derefs to the next type.
pub fn choose_hash<T>(_: &RecordHasher<T>) -> HashByHash<T> {
    HashByHash(HashBySerialize(HashByDebug(NoHash(PhantomData))))
}

macro_rules! choices {
    ($($choice:ident: $bound:ident => $hash:ident, else $next:ident;)*) => {$(
        /// A step of [`choose_hash`].
        pub struct $choice<T>($next<T>);

        impl<T: $bound> $choice<T> {
            /// The function that hashes by this trait.
            pub fn function(&self) -> Option<fn(&T) -> u64> {
                Some($hash)
            }
        }

        impl<T> Deref for $choice<T> {
            type Target = $next<T>;

            fn deref(&self) -> &$next<T> {
                &self.0
            }
        }
    )*};
}

choices! {
    HashByHash: Hash => hash_by_hash, else HashBySerialize;
    HashBySerialize: Serialize => hash_by_serialize, else HashByDebug;
    HashByDebug: Debug => hash_by_debug, else NoHash;
}

/// The last step of [`choose_hash`].
pub struct NoHash<T>(PhantomData<T>);

impl<T> NoHash<T> {
    /// Such records cannot be hashed.
    pub fn function(&self) -> Option<fn(&T) -> u64> {
        None
    }
}
