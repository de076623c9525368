//! Reads a pipe on a thread of its own, so that no worker waits for it.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use dataflow_core::Subtask;

use crate::compression::Compression;
use crate::lock;
use crate::text::BLOCK_BYTES;

/// How long a subtask sleeps on an empty pipe. New bytes wake it sooner.
pub(super) const BACKSTOP: Duration = Duration::from_secs(1);

const CHUNKS_AHEAD: usize = 16;

/// The subtasks of a source, any of which may be waiting for a pipe.
#[derive(Clone, Default)]
pub(super) struct Wakers(Arc<Mutex<Vec<Subtask>>>);

impl Wakers {
    pub fn add(&self, subtask: &Subtask) {
        lock(&self.0).push(subtask.clone());
    }

    fn wake(&self) {
        lock(&self.0).iter().for_each(Subtask::wake);
    }
}

/// The bytes that have come through a pipe. With none for now, a read fails with `WouldBlock`.
pub(super) struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Pipe {
    /// Neither opening a pipe nor reading it can be interrupted, so the job's end leaves the thread behind.
    pub fn open(path: PathBuf, wakers: Wakers) -> io::Result<Self> {
        if let Some(subtask) = lock(&wakers.0).first() {
            subtask.note_spent_input(&format!("the pipe {}", path.display()));
        }
        let (sender, chunks) = crossbeam_channel::bounded(CHUNKS_AHEAD);
        thread::Builder::new().name("dataflow-pipe".into()).spawn(move || {
            if let Err(error) = pump(&path, &sender, &wakers) {
                // Nobody needs the error if the job has ended.
                sender.send(Err(error)).ok();
            }
            drop(sender);
            wakers.wake();
        })?;
        Ok(Self { chunks, current: Cursor::default() })
    }
}

fn pump(path: &Path, chunks: &Sender<io::Result<Vec<u8>>>, wakers: &Wakers) -> io::Result<()> {
    let mut pipe = Compression::of(path).decompress(File::open(path)?)?;
    let mut buffer = vec![0; BLOCK_BYTES];
    loop {
        match pipe.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(read) if chunks.send(Ok(buffer[..read].to_vec())).is_err() => return Ok(()),
            Ok(_) => wakers.wake(),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = match self.chunks.try_recv() {
                Ok(chunk) => Cursor::new(chunk?),
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Ok(0),
            };
        }
        self.current.read(buffer)
    }
}
