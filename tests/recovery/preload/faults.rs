//! A library to preload into a test's child. It spoils one of the calls that change anything below `FAULT_FOLDER`.
//!
//! `FAULT_AT` is like `3 write parts in 0`: the third write to `parts` in that folder, or below it, by the process whose
//! `FAULT_PROCESS` is 0. `FAULT_KIND` is `error`, `full` or `kill`. To the file `FAULT_JOURNAL` it adds
//! `call 3 write parts in 0` for each call, `fault PATH` for the one that it spoils, and `write INODE LEN` or
//! `sync INODE LEN` with the file's length before the call.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{env, mem, ptr};

const EIO: c_int = 5;
const ENOSPC: c_int = 28;
const SIGKILL: c_int = 9;
const O_CREAT: c_int = 0o100;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
    fn raise(signal: c_int) -> c_int;
}

/// The C library's own function.
macro_rules! real {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {{
        let (next, name) = (ptr::without_provenance_mut(usize::MAX), concat!(stringify!($name), "\0"));
        let real: unsafe extern "C" fn($($type),*) -> $result = mem::transmute(dlsym(next, name.as_ptr().cast()));
        real($($argument),*)
    }};
}

static CALLS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
static IS_FULL: AtomicBool = AtomicBool::new(false);

fn is_ours(path: &Path) -> bool {
    env::var_os("FAULT_FOLDER").is_some_and(|folder| path.starts_with(folder))
}

fn journal(line: String) {
    let file = File::options().append(true).open(env::var_os("FAULT_JOURNAL").unwrap());
    file.unwrap().write_all(line.as_bytes()).unwrap();
}

fn link(descriptor: c_int) -> String {
    format!("/proc/self/fd/{descriptor}")
}

fn behind(descriptor: c_int) -> PathBuf {
    fs::read_link(link(descriptor)).unwrap_or_default()
}

unsafe fn named(path: *const c_char) -> PathBuf {
    PathBuf::from(&*unsafe { CStr::from_ptr(path) }.to_string_lossy())
}

/// The line for the journal.
fn state(what: &str, descriptor: c_int) -> Option<String> {
    let metadata = fs::metadata(link(descriptor)).ok().filter(|_| is_ours(&behind(descriptor)))?;
    Some(format!("{what} {} {}\n", metadata.ino(), metadata.len()))
}

/// Whether the call is to fail, with `errno` set. A full disk stays full, for every call that needs room.
fn fails(call: &str, path: &Path, needs_room: bool, before: impl FnOnce()) -> bool {
    if !is_ours(path) {
        return false;
    }
    let [folder, kind, at, process] =
        ["FAULT_FOLDER", "FAULT_KIND", "FAULT_AT", "FAULT_PROCESS"].map(|name| env::var(name).unwrap());
    if kind == "full" && !needs_room {
        return false;
    }
    let place = path.strip_prefix(folder).unwrap().iter().next().unwrap_or(".".as_ref());
    let (mut calls, call) = (CALLS.lock().unwrap(), format!("{call} {} in {process}", place.display()));
    let call = format!("{} {call}", calls.entry(call.clone()).and_modify(|count| *count += 1).or_insert(1));
    journal(format!("call {call}\n"));
    if call == at {
        journal(format!("fault {}\n", path.display()));
        before();
        IS_FULL.store(kind == "full", SeqCst);
        if kind == "kill" {
            unsafe { raise(SIGKILL) };
        }
    } else if !IS_FULL.load(SeqCst) {
        return false;
    }
    unsafe { *__errno_location() = if kind == "full" { ENOSPC } else { EIO } };
    true
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(descriptor: c_int, bytes: *const c_void, len: usize) -> isize {
    let write = |len| unsafe { real!(write(descriptor: c_int, bytes: *const c_void, len: usize) -> isize) };
    state("write", descriptor).into_iter().for_each(journal);
    // Half of the bytes get through.
    if fails("write", &behind(descriptor), true, || _ = write(len / 2)) { -1 } else { write(len) }
}

macro_rules! syncs {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(descriptor: c_int) -> c_int {
            let before = state("sync", descriptor);
            if fails("sync", &behind(descriptor), true, || {}) {
                return -1;
            }
            // The journal stands for the disk, so there is no need to wait for the real one.
            before.map_or_else(|| unsafe { real!($name(descriptor: c_int) -> c_int) }, |line| { journal(line); 0 })
        }
    )*};
}
syncs!(fsync fdatasync);

macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*) on $path:expr, needs room: $needs_room:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            unsafe {
                if fails(stringify!($name), &$path, $needs_room, || {}) { -1 } else { real!($name($($argument: $type),*) -> c_int) }
            }
        }
    )*};
}
calls! {
    open64(path: *const c_char, flags: c_int, mode: c_uint)
        on if flags & O_CREAT == 0 { PathBuf::new() } else { named(path) }, needs room: true;
    mkdir(path: *const c_char, mode: c_uint) on named(path), needs room: true;
    rename(from: *const c_char, to: *const c_char) on named(to), needs room: true;
    unlink(path: *const c_char) on named(path), needs room: false;
    ftruncate64(descriptor: c_int, len: c_long) on behind(descriptor), needs room: false;
}
