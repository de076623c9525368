//! How generated code holds a type to one of the [`bounds`](super::bounds), so that a mistake gives one clean error.
//!
//! It names the trait's own `check` on the guilty tokens. rustc then prints the trait's message, and has no bound of
//! ours to quote. It also calls the method of the trait's name on the claim, which gives [`Passed`] if the bound holds,
//! and otherwise derefs to [`Broken`] and gives a type that cannot be inferred. Whatever goes through
//! [`pass`](Passed::pass) is then of no known type, so nothing that depends on it is reported.

use std::marker::PhantomData;
use std::ops::Deref;

use super::Kind;

/// That a bound holds of `T`, or between `T` and `Other`.
///
/// The types are given in code after [`never`](super::never), so a claim ties no lifetimes together.
pub struct Claim<T: ?Sized, Other: ?Sized = ()>(PhantomData<fn(&T, &Other)>);

/// The verdict on a claim that holds.
#[derive(Clone, Copy)]
pub struct Passed;

/// Where the method for a claim that does not hold is found.
pub struct Broken;

/// A claim about types yet to be given.
#[inline(always)]
pub fn claim<T: ?Sized, Other: ?Sized>() -> Claim<T, Other> {
    Claim(PhantomData)
}

impl<T: ?Sized, Other: ?Sized> Claim<T, Other> {
    /// Says that it is about the type of `value`.
    pub fn of(&self, _value: &T) {}

    /// Says that the type of `value` is the other one.
    pub fn against(&self, _value: &Other) {}
}

impl<T> Claim<T, T> {
    /// Lets `value` pass for the other type, which it is.
    #[inline(always)]
    pub fn fit<V>(&self, value: V) -> V {
        value
    }
}

/// For the `check` of a trait in a crate that cannot name a [`Claim`].
impl<T> AsRef<Kind<T>> for Claim<T> {
    fn as_ref(&self) -> &Kind<T> {
        super::never()
    }
}

impl Broken {
    /// Lets a value pass for a type that it is not, because a later claim will say so in better words.
    pub fn fit<Unknown>(&self, _: impl Sized) -> Unknown {
        super::never()
    }
}

impl Passed {
    /// Gives `value` back.
    #[inline(always)]
    pub fn pass<V>(self, value: V) -> V {
        value
    }
}

impl<T: ?Sized, Other: ?Sized> Deref for Claim<T, Other> {
    type Target = Broken;

    fn deref(&self) -> &Broken {
        &Broken
    }
}
