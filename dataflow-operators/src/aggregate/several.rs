//! Several aggregates in one pass, as in `(count(), max(f))`.
//!
//! Most aggregates only look at a record, and any number of those can share it. Of the members that keep or consume the
//! record, the last takes it, and the others get copies.

use dataflow_core::batch::Duplicate;
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};

use super::{Add, Aggregator, Look, Merge};

/// A tuple of aggregates, and for each the way in which it gets a record.
#[derive(Clone, Copy)]
pub struct Several<Members, Ways>(pub Members, pub Ways);

/// How the member `A` gets a record of `B`. It acts in only one of the two methods.
pub trait Way<B: Lend, A: Aggregator> {
    /// Is called for each member in turn.
    #[inline(always)]
    fn show(_: &mut A, _: &mut A::Acc, _: &B::Record<'_>, _: &Subtask) -> Result<(), Cause> {
        Ok(())
    }

    /// Is called for each member after that.
    #[inline(always)]
    fn offer(_: &mut A, _: &mut A::Acc, _: &mut Option<B::Record<'_>>, _: &Subtask) -> Result<(), Cause> {
        Ok(())
    }
}

/// The member needs only a reference.
#[derive(Clone, Copy)]
pub struct Looks;

/// The member gets a copy.
#[derive(Clone, Copy)]
pub struct Copies;

/// The member gets the record itself.
#[derive(Clone, Copy)]
pub struct Takes;

impl<B: Lend, A: Look<B>> Way<B, A> for Looks {
    #[inline(always)]
    fn show(member: &mut A, acc: &mut A::Acc, record: &B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        member.look(acc, record, subtask)
    }
}

impl<B: Duplicate, A: Add<B>> Way<B, A> for Copies {
    #[inline(always)]
    fn show(member: &mut A, acc: &mut A::Acc, record: &B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        member.add(acc, B::duplicate(record), subtask)
    }
}

impl<B: Lend, A: Add<B>> Way<B, A> for Takes {
    #[inline(always)]
    fn offer(
        member: &mut A,
        acc: &mut A::Acc,
        record: &mut Option<B::Record<'_>>,
        subtask: &Subtask,
    ) -> Result<(), Cause> {
        member.add(acc, record.take().expect("only one member takes the record"), subtask)
    }
}

/// [`Several`] aggregates with no window. The `Clone` of the tuple of accumulators would not imply that of each.
pub trait RunningMembers: Aggregator {
    /// The [`current`](Aggregator::current) value of each member.
    fn each_current(&self, acc: &mut Self::Acc) -> Result<Option<Self::Value>, Cause>;
}

/// As [`running`](super::running), for [`Several`].
#[inline]
pub fn running_several<B: Lend, A: Add<B> + RunningMembers>(
    _: Kind<B>,
    aggregate: &mut A,
    acc: &mut A::Acc,
    record: B::Record<'_>,
    subtask: &Subtask,
) -> Result<A::Value, Cause> {
    aggregate.add(acc, record, subtask)?;
    Ok(aggregate.each_current(acc)?.expect("it has had a record"))
}

/// The tuple of the members' values, unless one of them has none.
macro_rules! all_of {
    ($($value:expr),*) => {
        Ok(Some(($(match $value? { Some(value) => value, None => return Ok(None) },)*)))
    };
}

/// Implements the traits for the members in brackets, and then with one more member for as long as any follow.
macro_rules! tuples {
    ([$($index:tt $member:ident $way:ident)*] $(($($next:tt)*) $($rest:tt)*)?) => {
        impl<$($member: Aggregator,)* Ways> Aggregator for Several<($($member,)*), Ways> {
            type Acc = ($($member::Acc,)*);
            type Value = ($($member::Value,)*);

            #[inline]
            fn start(&mut self) -> Self::Acc {
                ($(self.0.$index.start(),)*)
            }

            #[inline]
            fn finish(&self, acc: Self::Acc) -> Result<Option<Self::Value>, Cause> {
                all_of!($(self.0.$index.finish(acc.$index)),*)
            }

            fn settings(&self) -> String {
                [$(self.0.$index.settings()),*].concat()
            }

            const RESUMES: bool = false $(|| $member::RESUMES)*;

            fn resume(&mut self, acc: &Self::Acc) {
                $(self.0.$index.resume(&acc.$index);)*
            }

            fn compact(&self, acc: &mut Self::Acc) {
                $(self.0.$index.compact(&mut acc.$index);)*
            }
        }

        impl<B: Lend, $($member: Aggregator, $way: Way<B, $member>),*> Add<B> for Several<($($member,)*), ($($way,)*)> {
            #[inline(always)]
            fn add(&mut self, acc: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
                $($way::show(&mut self.0.$index, &mut acc.$index, &record, subtask)?;)*
                let mut record = Some(record);
                $($way::offer(&mut self.0.$index, &mut acc.$index, &mut record, subtask)?;)*
                Ok(())
            }
        }

        impl<$($member: Merge,)* Ways> Merge for Several<($($member,)*), Ways> {
            #[inline]
            fn merge(&mut self, acc: &mut Self::Acc, later: Self::Acc, subtask: &Subtask) -> Result<(), Cause> {
                $(self.0.$index.merge(&mut acc.$index, later.$index, subtask)?;)*
                Ok(())
            }

            fn adopt(&mut self, acc: &mut Self::Acc) {
                $(self.0.$index.adopt(&mut acc.$index);)*
            }
        }

        impl<$($member: Aggregator<Acc: Clone>,)* Ways> RunningMembers for Several<($($member,)*), Ways> {
            #[inline]
            fn each_current(&self, acc: &mut Self::Acc) -> Result<Option<Self::Value>, Cause> {
                all_of!($(self.0.$index.current(&mut acc.$index)),*)
            }
        }

        tuples!(@next [$($index $member $way)*] $(($($next)*) $($rest)*)?);
    };
    (@next [$($members:tt)*] ($($next:tt)*) $($rest:tt)*) => {
        tuples!([$($members)* $($next)*] $($rest)*);
    };
    (@next $members:tt) => {};
}

tuples! {
    [0 A0 W0 1 A1 W1] (2 A2 W2) (3 A3 W3) (4 A4 W4) (5 A5 W5) (6 A6 W6) (7 A7 W7) (8 A8 W8) (9 A9 W9) (10 A10 W10)
    (11 A11 W11)
}
