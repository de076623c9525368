//! The chain of a sink that is an expression.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::SeqCst;

use super::chain::Input;
use super::launch::{Launch, Site};
use super::stream_task::{Body, StreamTask};
use super::task::{Blueprint, Built, TaskContext, Turn};
use crate::checkpoint::{OUTPUT, Sheet};
use crate::edge::{Duty, Encoded, Gate, Packet, Port, Runs, Signal, Stamps};
use crate::error::{Flow, Halt};
use crate::{Batch, Cause, Checkpoint, Draft, Result, Sink, Writer};

impl<'a> Launch<'a> {
    /// Opens a sink and adds its chain.
    pub fn sink<B, S, W>(&mut self, chain: usize, gate: Gate<'a, B>, mut sink: S) -> Result<()>
    where
        B: Batch + 'a,
        S: for<'r> Sink<B::Record<'r>, Writer = W> + 'a,
        W: for<'r> Writer<B::Record<'r>> + 'a,
    {
        super::lock(&self.job.output_paths).extend(Sink::<B::Record<'_>>::output_path(&sink));
        if !self.takes_part(chain) {
            return Ok(());
        }
        if let Some(checkpoint) = self.resumed_by(chain, OUTPUT)? {
            self.set_up(chain, || Sink::<B::Record<'_>>::resume(&mut sink, &checkpoint))?;
        }
        if !self.had_finished() {
            self.set_up(chain, || Sink::<B::Record<'_>>::open(&mut sink))?;
        }
        if <W as Writer<B::Record<'_>>>::ENCODE.is_some() {
            gate.encode_with((self.site().layout.chains[chain].head, encode::<B, W>));
        }
        self.add(chain, Box::new(SinkChain { gate, sink, writer: PhantomData }));
        Ok(())
    }
}

/// Past so many bytes, the rest of a batch is left for the writer. A small record may stand for a large text.
const MOST_ENCODED: usize = 1 << 20;

/// Runs on the sender's thread. An error is left for the writer to meet again, as only it knows the record's place.
fn encode<B: Batch, W: for<'r> Writer<B::Record<'r>>>(packet: &mut Packet<B>) {
    let Encoded { bytes, records } = &mut packet.encoded;
    let mut goes_on = true;
    packet.records.inspect(|record| {
        let len = bytes.len();
        goes_on = goes_on && len < MOST_ENCODED && W::ENCODE.is_some_and(|encode| encode(record, bytes).is_ok());
        if goes_on { *records += 1 } else { bytes.truncate(len) }
    });
}

struct SinkChain<'a, B, S, W> {
    gate: Gate<'a, B>,
    sink: S,
    writer: PhantomData<fn() -> W>,
}

impl<B: Batch, S, W> Blueprint for SinkChain<'_, B, S, W>
where
    S: for<'r> Sink<B::Record<'r>, Writer = W>,
    W: for<'r> Writer<B::Record<'r>>,
{
    fn build<'b>(&'b self, context: &TaskContext, site: &'b Site) -> Result<Built<'b>, Halt> {
        let writer =
            context.check(context.subtask.node, Sink::<B::Record<'_>>::writer(&self.sink, &context.subtask))?;
        let body = SinkBody { input: Input::new(&self.gate), writer, written: 0, barriers: VecDeque::new() };
        Ok(StreamTask::built(Box::new(body), context, site))
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        Sink::<B::Record<'_>>::commit(&self.sink, checkpoint)
    }

    fn publish(&self) -> Result<(), Cause> {
        Sink::<B::Record<'_>>::publish(&self.sink)
    }

    fn needs_whole_input(&self) -> bool {
        Sink::<B::Record<'_>>::needs_whole_input(&self.sink)
    }

    fn leftovers(&self) -> Option<String> {
        Sink::<B::Record<'_>>::leftovers(&self.sink)
    }
}

struct SinkBody<'b, 'a, B, W> {
    input: Input<'b, 'a, B>,
    writer: W,
    written: u64,
    /// The barriers that wait for records to be published, each with the count of records before it.
    barriers: VecDeque<(u64, u64)>,
}

impl<B: Batch, W: for<'r> Writer<B::Record<'r>>> SinkBody<'_, '_, B, W> {
    fn flush(&mut self, signal: Option<Signal>, turn: &Turn<'_>) -> Result<(), Cause> {
        Writer::<B::Record<'_>>::flush(&mut self.writer)?;
        match signal {
            Some(Signal::End(ending)) => Writer::<B::Record<'_>>::finish(&mut self.writer, ending)?,
            Some(Signal::Barrier(number)) => self.barriers.push_back((number, self.written)),
            _ => {}
        }
        let published = self.written.saturating_sub(Writer::<B::Record<'_>>::unpublished(&self.writer));
        while let Some((number, _)) = self.barriers.pop_front_if(|(_, before)| *before <= published) {
            turn.stats.published.store(number, SeqCst);
        }
        Ok(())
    }
}

impl<B: Batch, W: for<'r> Writer<B::Record<'r>>> Body for SinkBody<'_, '_, B, W> {
    fn load(&mut self, port: &Port, stamps: &mut Stamps, turn: &Turn<'_>) -> usize {
        self.input.load(port, stamps, turn)
    }

    fn step(&mut self, first: Option<usize>, _: Runs<'_>, _: bool, turn: &Turn<'_>) -> Flow {
        if !<W as Writer<B::Record<'_>>>::ONLY_LOOKS {
            return self.input.lend(first, &mut |batch| {
                self.written += batch.len() as u64;
                turn.check(turn.subtask.node, batch.records().try_for_each(|record| self.writer.write(record)))
            });
        }
        let mut done = 0;
        if let Some(Encoded { bytes, records }) = self.input.encoded() {
            turn.check(turn.subtask.node, Writer::<B::Record<'_>>::write_encoded(&mut self.writer, bytes, *records))?;
            done = *records;
        }
        self.input.show(first.filter(|_| done == 0), &mut |batch| {
            self.written += batch.len() as u64;
            let mut outcome = Ok(());
            batch.inspect(|record| {
                if done > 0 {
                    done -= 1;
                } else if outcome.is_ok() {
                    outcome = self.writer.look(record);
                }
            });
            turn.check(turn.subtask.node, outcome)
        })
    }

    fn settle(&mut self, duty: Duty, turn: &Turn<'_>) -> Flow {
        if duty.flush {
            turn.check(turn.subtask.node, self.flush(duty.signal, turn))?;
        }
        turn.retry.set(Writer::<B::Record<'_>>::next_flush(&self.writer));
        Ok(())
    }

    fn save(&mut self, sheet: &mut Sheet, turn: &Turn<'_>) -> Flow {
        let (node, mut draft) = (turn.subtask.node, Draft::new(sheet.number));
        turn.check(node, Writer::<B::Record<'_>>::prepare(&mut self.writer, &mut draft))?;
        turn.retry.set(Writer::<B::Record<'_>>::next_flush(&self.writer));
        sheet.add(node, OUTPUT.to_owned(), draft.values);
        sheet.chores.extend(draft.chores.into_iter().map(|chore| (node, chore)));
        Ok(())
    }

    fn is_published(&self) -> bool {
        Writer::<B::Record<'_>>::unpublished(&self.writer) == 0
    }
}
