//! With the system's allocator.

use nexmark::main;
