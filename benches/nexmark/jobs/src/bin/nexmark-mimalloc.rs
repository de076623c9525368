//! With the allocator that the program for `dbsp` has.

use nexmark::main;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
