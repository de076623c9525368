//! Start-up. Every process listens, and calls those before it in `--hosts` until they answer.
//!
//! One that has all its connections says that it is ready, and begins once all the others have said so. Until then a
//! connection that closes is made again, so processes may start, end and start again in any order.

mod address;
mod doors;
mod handshake;
mod terms;

use std::env;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::time::{Duration, Instant};

use dataflow_core::Cause;
use dataflow_runtime::network::{Card, Connections, Invitation};

use self::address::Address;
use self::doors::{Arrival, Door, Doors};
use self::handshake::{Failure, Introduction, Key};
use crate::mesh::TimelyMesh;

const SECRET: &str = "DATAFLOW_SECRET";

/// Each pair of processes has one connection for control and one for data.
const LANES: usize = 2;

/// After a refusal, how long to stay so that the other processes find it too.
const LINGER: Duration = Duration::from_secs(2);

/// When to say whom it is waiting for.
const LONG_WAIT: Duration = Duration::from_secs(3);

/// Waits until all the processes of `invitation` have met, or its time is up.
pub fn meet(invitation: &Invitation<'_>) -> Result<Connections, Cause> {
    let Invitation { hosts, process, card, .. } = *invitation;
    let addresses = hosts.iter().map(|host| Address::parse(host)).collect::<Result<Vec<_>, _>>()?;
    if let Some(twice) = (0..hosts.len()).find(|&at| addresses[..at].contains(&addresses[at])) {
        return Err(format!("--hosts has `{}` twice; give each process a port of its own", hosts[twice]).into());
    }
    let secret = env::var_os(SECRET).unwrap_or_default();
    if let Some(remote) = addresses.iter().position(|address| !address.is_loopback()).filter(|_| secret.is_empty()) {
        return Err(format!(
            "`{}` is not a loopback address, so the processes need a secret: set {SECRET} to the same random text for \
             each, such as that of `openssl rand -hex 32`",
            hosts[remote]
        )
        .into());
    }
    let terms = terms::of(invitation)?;
    let own = Introduction { process, lane: 0, card, terms: terms.clone() };
    let doors = Doors::open(&addresses[process], Key::of(secret.as_encoded_bytes()), own)
        .map_err(|error| format!("process {process} cannot listen at {}: {error}", hosts[process]))?;
    let peers = addresses.into_iter().map(|address| Peer::new(address, card)).collect();
    Gathering { invitation, terms, doors, peers, refusal: None, impostor: None }.run()
}

struct Gathering<'a> {
    invitation: &'a Invitation<'a>,
    terms: Vec<(String, String)>,
    doors: Doors,
    /// One for each process. This one's own is unused.
    peers: Vec<Peer>,
    /// Why the job cannot run, and when that was found.
    refusal: Option<(String, Instant)>,
    /// The latest caller that had another secret.
    impostor: Option<IpAddr>,
}

struct Peer {
    address: Address,
    lanes: [Option<TcpStream>; LANES],
    /// For each lane, when to call, unless a call is under way.
    call_at: [Option<Instant>; LANES],
    /// This process's own, until the peer has come.
    card: Card,
    has_come: bool,
    told_ready: bool,
    is_ready: bool,
    is_refused: bool,
    /// Why the latest call failed.
    trouble: Option<io::Error>,
}

impl Peer {
    fn new(address: Address, card: Card) -> Self {
        Self {
            address,
            lanes: [const { None }; LANES],
            call_at: [Some(Instant::now()); LANES],
            card,
            has_come: false,
            told_ready: false,
            is_ready: false,
            is_refused: false,
            trouble: None,
        }
    }

    fn is_connected(&self) -> bool {
        self.lanes.iter().all(Option::is_some)
    }

    fn hang_up(&mut self) {
        (self.lanes, self.told_ready, self.is_ready) = ([const { None }; LANES], false, false);
    }

    /// Says that this process is ready if `is_ready`, and hears whether the peer is. Fails if a lane has closed.
    fn exchange(&mut self, is_ready: bool) -> io::Result<()> {
        for (lane, mut stream) in self.lanes.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?))) {
            if lane == 0 && is_ready && !self.told_ready {
                stream.write_all(&[1])?;
                self.told_ready = true;
            }
            // What follows the word that it is ready belongs to the job.
            let awaits_word = lane == 0 && !self.is_ready;
            match if awaits_word { stream.read(&mut [0]) } else { stream.peek(&mut [0]) } {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(_) => self.is_ready |= awaits_word,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Gathering<'_> {
    fn run(mut self) -> Result<Connections, Cause> {
        let (started, mut has_spoken) = (Instant::now(), false);
        loop {
            // Quick while the others may be starting in the same moment, and then easy on the machine.
            let pause = (started.elapsed() / 16).clamp(Duration::from_micros(500), Duration::from_millis(100));
            self.doors.answer()?;
            self.call()?;
            let mut arrival = self.doors.arrivals.recv_timeout(pause).ok();
            while let Some(next) = arrival {
                self.admit(next, pause)?;
                arrival = self.doors.arrivals.try_recv().ok();
            }
            if let Some((refusal, since)) = &self.refusal {
                let all_know = self.others().all(|(_, peer)| peer.is_refused || peer.is_connected());
                if all_know || since.elapsed() >= LINGER {
                    return Err(refusal.as_str().into());
                }
            } else if self.are_all_ready() {
                return Ok(self.conclude());
            } else if started.elapsed() >= self.invitation.timeout {
                return Err(self.give_up().into());
            } else if started.elapsed() >= LONG_WAIT && !std::mem::replace(&mut has_spoken, true) {
                let absent = self.absent();
                tracing::info!(target: "dataflow", absent, "waiting for processes");
                if self.invitation.owns_terminal {
                    let _ = writeln!(io::stderr(), "waiting for {absent}");
                }
            }
        }
    }

    fn others(&self) -> impl Iterator<Item = (usize, &Peer)> {
        self.peers.iter().enumerate().filter(|(process, _)| *process != self.invitation.process)
    }

    fn name(&self, process: usize) -> String {
        let host = self.invitation.hosts.get(process).map(|host| format!(" at {host}"));
        format!("process {process}{}", host.unwrap_or_default())
    }

    fn call(&mut self) -> io::Result<()> {
        for (process, peer) in self.peers[..self.invitation.process].iter_mut().enumerate() {
            // One lane after the other, so that a listener knows the first for the start of a new run.
            let Some(lane) = peer.lanes.iter().position(Option::is_none).filter(|_| !peer.is_refused) else { continue };
            if peer.call_at[lane].take_if(|moment| *moment <= Instant::now()).is_some() {
                self.doors.call(&peer.address, process, lane)?;
            }
        }
        Ok(())
    }

    fn admit(&mut self, Arrival { door, outcome }: Arrival, pause: Duration) -> io::Result<()> {
        if let Door::Called { process, lane } = door {
            self.peers[process].call_at[lane] = Some(Instant::now() + pause);
        }
        match (door, outcome) {
            (Door::Called { process, lane }, Ok((stream, theirs))) => return self.seat(process, lane, stream, &theirs),
            (Door::CalledBy(_), Ok((stream, theirs))) if theirs.process > self.invitation.process => {
                return self.seat(theirs.process, theirs.lane, stream, &theirs);
            }
            (Door::Called { process, .. }, Err(Failure::WrongSecret)) => {
                self.refuse(process, &format!("has a different secret; give every process the same {SECRET}"));
            }
            (Door::Called { process, .. }, Err(Failure::Broken(error))) => self.peers[process].trouble = Some(error),
            (Door::CalledBy(from), Err(Failure::WrongSecret)) => {
                tracing::warn!(target: "dataflow", %from, "refused a caller that has a different secret");
                self.impostor = Some(from);
            }
            (Door::CalledBy(_), _) => {}
        }
        Ok(())
    }

    fn seat(&mut self, process: usize, lane: usize, stream: TcpStream, theirs: &Introduction) -> io::Result<()> {
        let misplaced = (theirs.process != process).then(|| format!("was started with --process {}", theirs.process));
        if let Some(reason) = terms::difference(&self.terms, &theirs.terms).or(misplaced) {
            self.refuse(process, &reason);
        } else if let Some(peer) = self.peers.get_mut(process).filter(|_| lane < LANES) {
            if lane == 0 {
                peer.hang_up();
            }
            stream.set_nonblocking(true)?;
            peer.has_come = true;
            (peer.lanes[lane], peer.card, peer.trouble) = (Some(stream), theirs.card, None);
        }
        Ok(())
    }

    fn refuse(&mut self, process: usize, reason: &str) {
        let refusal = format!("{} {reason}", self.name(process));
        self.refusal.get_or_insert((refusal, Instant::now()));
        self.peers.get_mut(process).into_iter().for_each(|peer| peer.is_refused = true);
    }

    fn are_all_ready(&mut self) -> bool {
        let is_ready = self.others().all(|(_, peer)| peer.is_connected());
        for peer in &mut self.peers {
            if peer.exchange(is_ready).is_err() {
                peer.hang_up();
            }
        }
        self.others().all(|(_, peer)| peer.told_ready && peer.is_ready)
    }

    /// The processes that have not come, or else those that have left again or still wait for another.
    fn absent(&self) -> String {
        let all_came = self.others().all(|(_, peer)| peer.has_come);
        let absent = self.others().filter(|(_, peer)| if all_came { !peer.is_ready } else { !peer.has_come });
        let described = absent.map(|(process, peer)| {
            let remark = match &peer.trouble {
                _ if peer.is_connected() => " (it has not met all the others)".to_owned(),
                _ if peer.has_come => " (it came, and left again)".to_owned(),
                Some(trouble) => format!(" ({trouble})"),
                None => String::new(),
            };
            self.name(process) + &remark
        });
        described.collect::<Vec<_>>().join(" and ")
    }

    fn give_up(&self) -> String {
        let impostor = self.impostor.map(|from| format!("; a caller from {from} had a different {SECRET}"));
        let (timeout, absent) = (self.invitation.timeout, self.absent());
        format!("waited {timeout:?} in vain for {absent}{}", impostor.unwrap_or_default())
    }

    fn conclude(mut self) -> Connections {
        let cards = self.peers.iter().map(|peer| peer.card).collect();
        let [control, data] = std::array::from_fn::<_, LANES, _>(|lane| {
            let streams = self.peers.iter_mut().map(|peer| peer.lanes[lane].take());
            Box::new(TimelyMesh::new(self.invitation.process, streams.collect()))
        });
        Connections { control, data, cards }
    }
}
