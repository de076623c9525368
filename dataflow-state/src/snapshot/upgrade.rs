//! Resuming a store whose `#[state]` variables have changed, or which has gained or lost a `#[ttl]`.
//!
//! A part that no store takes is rewritten as today's store would have saved it, and is then offered again. A variable
//! that stays keeps its bytes, so it gets the same checks as in any resume.
//!
//! A checkpoint has no types, only the names of the variables. So a conversion always leads from one name to another,
//! and the name shows whether a value has been converted yet.

use std::marker::PhantomData;

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder, elements, raw_values, values};
use dataflow_core::time::TIME_IS_UP;

use super::StatePart;
use super::holds::Holds;
use super::inspect::pair;
use super::store::Loading;

/// What a stage's `#[ttl]` means for values that were saved without one.
#[derive(Clone, Copy)]
pub struct Ttl {
    /// Its length in milliseconds.
    pub millis: i64,
    /// The time that they count as last used at: the present, or on a timed stream the latest time that it had reached.
    pub start: Option<i64>,
}

/// A stage whose stores can be upgraded.
#[derive(Clone, Copy)]
pub struct Upgradable {
    /// Its node.
    pub node: usize,
    /// Whether its stream is timed.
    pub is_timed: bool,
    /// Its `#[ttl]` today.
    pub ttl: Option<Ttl>,
}

/// One entry of a `#[migrate]`: the name of a saved variable, and that of the one which it becomes, unless it is dropped.
pub type Migration = (&'static str, Option<&'static str>);

/// One key's saved variables, on their way into today's tuple of variables `V`.
pub struct OldValues<'o, V> {
    /// For each migration that applies to this checkpoint, the name and the bytes of its saved variable.
    of_migrations: &'o [Option<(&'o str, &'o [u8])>],
    today: PhantomData<V>,
}

impl<V> OldValues<'_, V> {
    /// Gives `initial` its type, so that a conversion to another type is reported where the user wrote it.
    pub fn start_with(&self, initial: V) -> V {
        initial
    }

    /// The value that migration `index` is to convert, if any.
    pub fn get<T: Data>(&self, index: usize) -> Result<Option<T>, Cause> {
        let Some((name, bytes)) = self.of_migrations[index] else { return Ok(None) };
        values(bytes)
            .next()
            .transpose()
            .map_err(|cause| format!("its `#[migrate]` cannot read `{name}`: {cause}").into())
    }
}

type Make<'m> = &'m dyn Fn(&[Option<(&str, &[u8])>], &mut Encoder) -> Result<(), Cause>;

/// How a stage makes its variables of saved ones.
#[derive(Clone, Copy)]
pub(super) struct Variables<'v> {
    pub migrations: &'v [Migration],
    /// Writes a tuple of the initial and the converted values.
    pub make: Make<'v>,
}

/// Calls the function that a stage makes its variables with, and writes them.
pub(super) fn write_variables<V: Data>(
    make: &impl Fn(&OldValues<'_, V>) -> Result<V, Cause>,
    of_migrations: &[Option<(&str, &[u8])>],
    out: &mut Encoder,
) -> Result<(), Cause> {
    out.put(&make(&OldValues { of_migrations, today: PhantomData })?)
}

/// The part as one of the stage's stores would have saved it, if it can be made so. `stores` are their descriptions.
pub(super) fn rewrite(
    Loading { state, part, .. }: Loading<'_>,
    stores: &[String],
    stage: Upgradable,
    variables: Option<Variables<'_>>,
) -> Result<Option<StatePart>, Cause> {
    let then = Holds::parse(&part.holds);
    let has_other_variables = |now: &Holds<'_>| {
        variables.is_some()
            && then.variables().is_some()
            && now.variables().is_some()
            && then.is_keyed() == now.is_keyed()
    };
    let mut parsed = stores.iter().map(|holds| (holds, Holds::parse(holds)));
    let Some((holds, now)) = parsed.find(|(_, now)| now.what == then.what || has_other_variables(now)) else {
        return Ok(None);
    };
    let mapping = variables.filter(|_| now.what != then.what).map(|it| Mapping::new(then, now, it)).transpose()?;
    let start = stage.ttl.and_then(|ttl| ttl.start.max(state.watermark));
    let mut out = Encoder::default();
    for value in raw_values(&part.bytes) {
        let mut value = value?;
        if then.is_keyed() {
            let [key, own] = pair(value)?;
            begin_tuple(2, &mut out);
            out.bytes.extend(key);
            value = own;
        }
        let mut expiry = None;
        if then.saves_expiry() {
            let [own, saved] = pair(value)?;
            (value, expiry) = (own, Some(saved));
        }
        if now.saves_expiry() {
            begin_tuple(2, &mut out);
        }
        match &mapping {
            Some(mapping) => mapping.write(value, &mut out)?,
            // Without a `#[ttl]`, the records of a stream that is not timed all have the time 0.
            None if now.is_join() && !stage.is_timed => write_join(value, start.unwrap_or(0), &mut out)?,
            None => out.bytes.extend(value),
        }
        match (expiry, stage.ttl.filter(|_| now.saves_expiry())) {
            (_, None) => {}
            (Some(saved), Some(_)) => out.bytes.extend(saved),
            (None, Some(ttl)) => out.put(&start.ok_or(NO_TIME)?.saturating_add(ttl.millis))?,
        }
    }
    Ok(Some(StatePart { holds: holds.clone(), bytes: out.bytes, ..StatePart::default() }))
}

const NO_TIME: &str = "its new `#[ttl]` has no time to count from, as its stream had reached none; run the job without \
                       that until the stream has a watermark";

/// Where each of today's variables comes from.
struct Mapping<'m> {
    saved: Vec<&'m str>,
    /// For each of today's variables, its place among the saved ones.
    kept: Vec<Option<usize>>,
    /// For each migration that is to convert a saved variable, the place of that.
    converted: Vec<Option<usize>>,
    make: Make<'m>,
}

impl<'m> Mapping<'m> {
    fn new(then: Holds<'m>, now: Holds<'_>, Variables { migrations, make }: Variables<'m>) -> Result<Self, Cause> {
        let (saved, today) = (then.variables().unwrap_or_default(), now.variables().unwrap_or_default());
        let place = |name: &str| saved.iter().position(|&saved| saved == name);
        // A variable takes its own saved value, or else that of the first of its migrations which finds one.
        let mut filled = saved.clone();
        let convert = |&(from, to): &Migration| {
            let (from, to) = (place(from)?, to.filter(|to| !filled.contains(to))?);
            filled.push(to);
            Some(from)
        };
        let converted: Vec<Option<usize>> = migrations.iter().map(convert).collect();
        let is_dropped = |name: &str| migrations.iter().any(|&(from, to)| from == name && to.is_none());
        let is_lost = |name: &str| !today.contains(&name) && !converted.contains(&place(name)) && !is_dropped(name);
        if let Some(lost) = saved.iter().find(|name| is_lost(name)) {
            return Err(format!(
                "its variable `{lost}` is gone, so those values would be lost; convert them with `#[migrate(new_name = \
                 |{lost}: Type| ..)]`, or let them go with `#[migrate(drop({lost}))]`"
            )
            .into());
        }
        Ok(Self { kept: today.into_iter().map(place).collect(), saved, converted, make })
    }

    fn write(&self, tuple: &[u8], out: &mut Encoder) -> Result<(), Cause> {
        let saved = elements(tuple)?;
        if saved.len() != self.saved.len() {
            return Err("what was saved is not that of a `#[state]`".into());
        }
        let mut made = Encoder::default();
        if self.kept.contains(&None) {
            let old: Vec<_> = self.converted.iter().map(|from| from.map(|at| (self.saved[at], saved[at]))).collect();
            (self.make)(&old, &mut made)?;
        }
        let made = if made.bytes.is_empty() { Vec::new() } else { elements(&made.bytes)? };
        begin_tuple(self.kept.len(), out);
        for (index, kept) in self.kept.iter().enumerate() {
            out.bytes.extend(kept.map_or_else(|| made[index], |at| saved[at]));
        }
        Ok(())
    }
}

/// Writes the two sides of a join, each a list of `(time, record)`, with all records at one `time`.
fn write_join(sides: &[u8], time: i64, out: &mut Encoder) -> Result<(), Cause> {
    begin_tuple(2, out);
    for side in pair(sides)? {
        let records = elements(side)?;
        begin_tuple(records.len(), out);
        for record in records {
            begin_tuple(2, out);
            out.put(&time)?;
            out.bytes.extend(pair(record)?[1]);
        }
    }
    Ok(())
}

/// Writes MessagePack's header for so many values.
fn begin_tuple(len: usize, out: &mut Encoder) {
    match u8::try_from(len) {
        Ok(len @ ..16) => out.bytes.push(0x90 | len),
        _ => out.bytes.extend([0xdd].into_iter().chain((len as u32).to_be_bytes())),
    }
}

impl StatePart {
    /// If this is what an `event_time` or a `wall_time` saved, the latest time that it had given a record.
    pub fn latest_time(&self) -> Option<i64> {
        let latest = match self.holds.as_str() {
            "event_time" => {
                values(&self.bytes).map_while(Result::ok).map(|(_, time): (Option<String>, i64)| time).max()
            }
            "wall_time" => values(&self.bytes).map_while(Result::ok).max(),
            _ => None,
        };
        latest.filter(|time| (i64::MIN + 1..TIME_IS_UP).contains(time))
    }
}
