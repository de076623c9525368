//! Hints that bring memory into the processor's cache before it is needed. They do nothing except on x86-64.

#![allow(unsafe_code)]
#![cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]

/// Starts fetching the memory at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: SSE is part of x86-64, and a prefetch is a hint: it reads nothing and never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}

/// Gives these prefetch instructions each pointer in a value as `{word}`. The value itself should be in the cache already.
///
/// Nothing says where a type keeps its pointers, so each of its first words that could be one is taken for one.
macro_rules! for_each_pointer {
    ($value:ident: $type:ty, $($hint:literal),*) => {
        #[cfg(target_arch = "x86_64")]
        if std::mem::needs_drop::<$type>() {
            /// A larger value would cost more hints than they save.
            const MOST_WORDS: usize = 16;
            /// A smaller word is a length or a count. A hint for an address that is not mapped is harmless, but slow. So
            /// the hints for such a word go to the stack, which is in the cache.
            const LOWEST_ADDRESS: usize = 1 << 24;

            let start = std::ptr::from_ref::<$type>($value).cast::<usize>();
            for index in 0..(size_of::<$type>() / size_of::<usize>()).min(MOST_WORDS) {
                // SAFETY: The load is of a word that lies within the value, which is borrowed, and x86-64 allows any
                // alignment. The word may be padding, which Rust code must not read, so it never leaves the assembly.
                // There it only becomes the address of a prefetch, which reads nothing and never faults. A processor
                // that lacks `prefetchw` skips it.
                unsafe {
                    std::arch::asm!(
                        "mov {word}, [{start} + 8 * {index}]",
                        "cmp {word}, {lowest}",
                        "cmovl {word}, rsp",
                        $($hint,)*
                        word = out(reg) _,
                        start = in(reg) start,
                        index = in(reg) index,
                        lowest = const LOWEST_ADDRESS,
                        options(nostack, readonly),
                    );
                }
            }
        }
    };
}

/// Starts fetching the heap memory that `value` owns, such as the text of its strings. This makes a lookup in a large table
/// of strings, and the job around it, about 1.5 times as fast.
#[inline(always)]
pub fn prefetch_owned<T>(value: &T) {
    for_each_pointer!(value: T, "prefetcht0 [{word}]");
}

/// As [`prefetch_owned`], for a value that may be a list. It fetches the first 256 bytes of that.
#[inline(always)]
pub fn prefetch_list<T>(value: &T) {
    for_each_pointer!(
        value: T,
        "prefetcht0 [{word}]", "prefetcht0 [{word} + 64]", "prefetcht0 [{word} + 128]", "prefetcht0 [{word} + 192]"
    );
}

/// As [`prefetch_owned`], for memory that another core has read and this one will write. It also takes the memory out of that
/// core's cache, which the write would have to wait for. Between cores that share no cache, that saves a third of an exchange.
#[inline(always)]
pub fn prefetch_owned_to_write<T>(value: &T) {
    for_each_pointer!(value: T, "prefetchw [{word}]");
}
