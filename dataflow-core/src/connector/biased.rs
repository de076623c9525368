//! A mutex that one thread can keep between its uses, and then enter with no atomic instruction.
//!
//! Locking and unlocking cost a source about 15 ns, which makes a cheap job seven times as slow. Here that cost
//! moves to the thread that takes the mutex back, which has the kernel run a memory fence on the keeper's behalf.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, compiler_fence};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::sync::lock;

pub(super) struct BiasedMutex<T> {
    mutex: Mutex<()>,
    /// The first thread that asked to keep it, which is the only one that ever may, or else 0.
    keeper: AtomicU64,
    /// Written only under `mutex`, and set only by the keeper as it unlocks.
    is_kept: AtomicBool,
    /// Written only by the keeper: whether it has a [`Kept`], or is about to look at `is_kept`.
    is_entered: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only a `Locked` or a `Kept` reaches the value, and there is never more than one of them.
// - `mutex` keeps `Locked`s apart. `Kept`s are all on the keeper's thread, where `is_entered` keeps them apart.
// - A `Kept` is made by setting `is_entered` and then finding `is_kept` set. A `Locked` is made by clearing `is_kept`
//   and then finding `is_entered` clear, or after an earlier `Locked` that did so and was not kept. Between its two
//   steps, `fence::all_threads` puts a full fence at some point of the keeper's program, whose own two steps the
//   compiler may not swap. If that point is after the keeper's store, the locker sees the store and waits. If not, the
//   keeper's load comes after it, and finds `is_kept` clear.
// - Writes pass from a `Kept` to a `Locked` by the release and acquire of `is_entered`, and back by `mutex`, which the
//   keeper must lock to set `is_kept`.
unsafe impl<T: Send> Sync for BiasedMutex<T> {}

impl<T> BiasedMutex<T> {
    pub fn new(value: T) -> Self {
        let (mutex, keeper, is_kept, is_entered) = Default::default();
        Self { mutex, keeper, is_kept, is_entered, value: UnsafeCell::new(value) }
    }

    /// Locks it, and takes it back if it is kept.
    pub fn lock(&self) -> Locked<'_, T> {
        self.take_back(lock(&self.mutex))
    }

    fn take_back<'a>(&'a self, guard: MutexGuard<'a, ()>) -> Locked<'a, T> {
        if self.is_kept.load(Relaxed) {
            self.is_kept.store(false, SeqCst);
            if self.keeper.load(Relaxed) != this_thread() {
                fence::all_threads();
            }
            while self.is_entered.load(Acquire) {
                thread::yield_now();
            }
        }
        Locked { owner: self, guard, value: PhantomData }
    }

    /// Wakes those that [`wait`](Locked::wait), for a change that was made outside the mutex. A keeper keeps it.
    pub fn notify(&self, condition: &Condvar) {
        drop(lock(&self.mutex));
        condition.notify_all();
    }

    /// The value, if this thread has [kept](Locked::keep) the mutex and nobody has locked it since.
    #[inline(always)]
    pub fn enter(&self) -> Option<Kept<'_, T>> {
        if self.keeper.load(Relaxed) != THREAD.get() || self.is_entered.load(Relaxed) {
            return None;
        }
        self.is_entered.store(true, Release);
        compiler_fence(SeqCst);
        let kept = Kept { owner: self, on_this_thread: PhantomData };
        self.is_kept.load(Acquire).then_some(kept)
    }
}

thread_local! {
    /// A number that no other thread ever has. Until it is needed, one that is no keeper's.
    static THREAD: std::cell::Cell<u64> = const { std::cell::Cell::new(u64::MAX) };
}

fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    if THREAD.get() == u64::MAX {
        THREAD.set(NEXT.fetch_add(1, Relaxed));
    }
    THREAD.get()
}

pub(super) struct Locked<'a, T> {
    owner: &'a BiasedMutex<T>,
    guard: MutexGuard<'a, ()>,
    value: PhantomData<&'a mut T>,
}

impl<T> Locked<'_, T> {
    pub fn wait(self, condition: &Condvar) -> Self {
        self.owner.take_back(condition.wait(self.guard).unwrap_or_else(PoisonError::into_inner))
    }

    /// Unlocks it, and lets this thread [`enter`](BiasedMutex::enter) if it can. Taking it back costs microseconds.
    pub fn keep(self) {
        let BiasedMutex { keeper, is_kept, .. } = self.owner;
        if keeper.load(Relaxed) == 0 {
            keeper.store(this_thread(), Relaxed);
        }
        is_kept.store(keeper.load(Relaxed) == this_thread() && fence::is_ready(), Relaxed);
    }
}

pub(super) struct Kept<'a, T> {
    owner: &'a BiasedMutex<T>,
    on_this_thread: PhantomData<*mut T>,
}

impl<T> Drop for Kept<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.owner.is_entered.store(false, Release);
    }
}

macro_rules! guards {
    ($($guard:ident),*) => {$(
        impl<T> Deref for $guard<'_, T> {
            type Target = T;

            #[inline(always)]
            fn deref(&self) -> &T {
                // SAFETY: this is the only guard, as shown at `impl Sync`.
                unsafe { &*self.owner.value.get() }
            }
        }

        impl<T> DerefMut for $guard<'_, T> {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut T {
                // SAFETY: as for `deref`.
                unsafe { &mut *self.owner.value.get() }
            }
        }
    )*};
}
guards!(Locked, Kept);

#[cfg(target_os = "linux")]
mod fence {
    use std::sync::Once;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::SeqCst;

    fn membarrier(command: libc::c_int) -> bool {
        // SAFETY: this system call takes three integers, and touches no memory of ours.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }

    /// Whether [`all_threads`] may be called. The kernel can take many milliseconds to agree, so a thread asks it.
    pub fn is_ready() -> bool {
        static ASKED: Once = Once::new();
        static AGREED: AtomicBool = AtomicBool::new(false);
        let ask = || AGREED.store(membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), SeqCst);
        ASKED.call_once(|| drop(std::thread::Builder::new().name("dataflow-fence".into()).spawn(ask)));
        AGREED.load(SeqCst)
    }

    /// Returns once every thread of the process has passed a full memory fence.
    pub fn all_threads() {
        // Once the kernel has agreed, only a passing lack of memory makes it refuse.
        while !membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
            std::thread::yield_now();
        }
    }
}

/// Elsewhere the mutex is never kept.
#[cfg(not(target_os = "linux"))]
mod fence {
    pub fn is_ready() -> bool {
        false
    }

    pub fn all_threads() {}
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn no_update_is_lost_while_two_threads_try_to_keep_it_and_another_takes_it_back() {
        let (count, began) = (BiasedMutex::new(0_u64), Instant::now());
        let goes_on = || began.elapsed() < Duration::from_millis(500);
        let add = |count: &mut u64| *count = std::hint::black_box(*count) + 1;
        let keep_adding = || {
            let (mut added, mut entered) = (0, 0);
            while added % 1024 != 0 || goes_on() {
                added += 1;
                if let Some(mut kept) = count.enter() {
                    entered += 1;
                    add(&mut kept);
                } else {
                    let mut locked = count.lock();
                    add(&mut locked);
                    locked.keep();
                }
            }
            (added, entered)
        };
        thread::scope(|scope| {
            let (keepers, mut taken) = ([scope.spawn(keep_adding), scope.spawn(keep_adding)], 0);
            while goes_on() {
                taken += std::mem::take(&mut *count.lock());
            }
            let [first, second] = keepers.map(|keeper| keeper.join().unwrap());
            assert_eq!(taken + *count.lock(), first.0 + second.0);
            assert_eq!(first.1.min(second.1), 0);
        });
    }
}
