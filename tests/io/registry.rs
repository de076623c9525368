//! Kafka's values in Confluent's wire format. The registry is a stand-in that answers as Confluent's interface says.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use dataflow::kafka::{EmbeddedBroker, Message, Registry};
use dataflow::prelude::*;
use dataflow::{Change, Debezium};
use serde_json::{Value, json};

use crate::avro::{Order, SCHEMA, old_order, order};
use crate::support::*;

const PROTO: &str = include_str!("schemas/shop.proto");
const FIRST_ID: usize = 70_000;
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Stored {
    /// Each subject with a schema, in the order of their ids.
    schemas: Vec<(String, Value)>,
    requests: Vec<String>,
    /// How many requests for a schema are still to fail.
    outage: usize,
    wants_login: bool,
}

impl Stored {
    fn answer(&mut self, request: &str, has_login: bool, body: Value) -> (u32, Value) {
        let refusal = |code: u32, message| (code / 100, json!({ "error_code": code, "message": message }));
        self.requests.push(request.to_owned());
        let of_subject = |name: &str| self.schemas.iter().position(|(subject, _)| subject == name);
        match request.split('/').collect::<Vec<_>>()[..] {
            _ if self.wants_login && !has_login => (401, json!({ "error_code": 401, "message": "Unauthorized" })),
            ["GET ", "schemas", ..] if self.outage > 0 => {
                self.outage -= 1;
                refusal(50001, "Error in the backend data store")
            }
            ["GET ", "schemas", "ids", id] => {
                let stored = id.parse::<usize>().unwrap().checked_sub(FIRST_ID).and_then(|at| self.schemas.get(at));
                stored.map_or_else(|| refusal(40403, "Schema not found"), |(_, schema)| (200, schema.clone()))
            }
            ["GET ", "subjects", subject, "versions", "1"] => {
                (200, self.schemas[of_subject(subject).unwrap()].1.clone())
            }
            [_, "subjects", subject] | ["GET ", "subjects", subject, "versions"] if of_subject(subject).is_none() => {
                refusal(40401, "Subject not found")
            }
            ["GET ", "subjects", _, "versions"] => (200, json!([1])),
            ["POST ", "subjects", subject] => {
                match self.schemas.iter().position(|it| it.0 == subject && it.1 == body) {
                    Some(at) => (200, json!({ "id": FIRST_ID + at })),
                    None => refusal(40403, "Schema not found"),
                }
            }
            ["POST ", "subjects", subject, "versions"] if of_subject(subject).is_some() => {
                (409, json!({ "error_code": 409, "message": "incompatible with an earlier schema" }))
            }
            ["POST ", "subjects", subject, "versions"] => {
                self.schemas.push((subject.to_owned(), body));
                (200, json!({ "id": FIRST_ID + self.schemas.len() - 1 }))
            }
            _ => (404, json!("no such page")),
        }
    }
}

fn serve(mut socket: TcpStream, stored: &Mutex<Stored>) -> io::Result<()> {
    let mut reader = BufReader::new(socket.try_clone()?);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
    let body = serde_json::from_reader(reader.take(len)).unwrap_or_default();
    // This is `ann:s3cret`.
    let has_login = head.iter().any(|line| line == "authorization: Basic YW5uOnMzY3JldA==");
    let (status, answer) = stored.lock().unwrap().answer(head[0].trim_end_matches(" HTTP/1.1"), has_login, body);
    let answer = answer.to_string();
    write!(socket, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{answer}", answer.len())
}

struct Setup {
    broker: EmbeddedBroker,
    url: String,
    stored: Arc<Mutex<Stored>>,
}

impl Setup {
    fn new() -> Self {
        let (listener, stored) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Stored>>::default());
        let (url, shared) = (format!("http://{}/", listener.local_addr().unwrap()), Arc::clone(&stored));
        thread::spawn(move || listener.incoming().flatten().for_each(|socket| _ = serve(socket, &shared)));
        let broker = EmbeddedBroker::start().unwrap();
        broker.create_topic("orders", 1).unwrap();
        Self { broker, url, stored }
    }

    fn registry(&self) -> Registry {
        Registry::new(&self.url).timeout(PATIENCE)
    }

    fn source(&self) -> kafka::TopicSource {
        kafka::source(self.broker.address(), "orders").timeout(PATIENCE).until_end()
    }

    fn sink(&self) -> kafka::TopicSink {
        kafka::sink(self.broker.address(), "orders").timeout(PATIENCE)
    }

    fn values(&self) -> Vec<Vec<u8>> {
        records_of(self.source(), 1).unwrap().into_iter().filter_map(|message| message.value).collect()
    }

    fn send(&self, values: impl IntoIterator<Item = Option<Vec<u8>>>) {
        let (values, sink) = (Vec::from_iter(values), self.sink());
        run(dataflow! { elements(values) -> map(|value| Message { value, ..Message::default() }) -> sink; }, 1)
            .unwrap();
    }

    /// Gives the way to make a value of the schema.
    fn store(&self, subject: &str, schema: Value) -> impl Fn(&[u8]) -> Option<Vec<u8>> + use<> {
        let schemas = &mut self.stored.lock().unwrap().schemas;
        schemas.push((subject.to_owned(), schema));
        let id = (FIRST_ID + schemas.len() - 1) as u32;
        move |bytes| Some([&[0], &id.to_be_bytes()[..], bytes].concat())
    }
}

fn causes<T>(records: Vec<Result<T, BadRecord>>) -> Vec<Result<T, String>> {
    records.into_iter().map(|record| record.map_err(|bad| bad.cause)).collect()
}

#[test]
fn the_avro_sink_registers_its_schema_once_and_writes_javas_bytes() {
    let setup = Setup::new();
    for _ in 0..2 {
        write_all(vec![("key", order(7))], setup.sink().keyed().avro(setup.registry(), SCHEMA)).unwrap();
    }
    let value = [&[0, 0, 1, 0x11, 0x70][..], include_bytes!("schemas/order.bin")].concat();
    assert_eq!(setup.values(), [value.clone(), value]);
    let requests =
        ["POST /subjects/orders-value", "POST /subjects/orders-value/versions", "POST /subjects/orders-value"];
    assert_eq!(setup.stored.lock().unwrap().requests, requests);
    assert_eq!(setup.stored.lock().unwrap().schemas[0].1, json!({ "schema": SCHEMA, "schemaType": "AVRO" }));

    let refused = write_all(vec![1], setup.sink().avro(setup.registry(), "\"int\""));
    assert_fails(refused, &["cannot register the schema as `orders-value`", "incompatible with an earlier schema"]);
}

#[test]
fn each_avro_value_is_read_by_its_writers_schema_or_is_a_bad_record() {
    let setup = Setup::new();
    let old = setup.store("orders-value", json!({ "schema": include_str!("schemas/old.avsc") }));
    let new = setup.store("orders-value", json!({ "schema": SCHEMA }));
    let proto = setup.store("other", json!({ "schema": PROTO, "schemaType": "PROTOBUF" }));
    let bytes = include_bytes!("schemas/order.bin");
    setup.send([new(bytes), old(include_bytes!("schemas/old.bin")), new(bytes), None, Some(b"{\"id\": 1}".to_vec())]);
    setup.send([Some(vec![0, 0, 0, 0, 9]), proto(b""), new(&bytes[..9]), new(&[&bytes[..], b"!"].concat())]);
    setup.stored.lock().unwrap().outage = 2;

    let read = causes(records_of(setup.source().avro::<Order>(setup.registry()).keep_bad(), 1).unwrap());
    assert_eq!(read[..3], [Ok(order(7)), Ok(old_order(2)), Ok(order(7))]);
    let words = ["tombstone", "wire format", "has no schema 9", "type PROTOBUF", "by the schema 70001", "left over"];
    assert_eq!(read.len(), 3 + words.len());
    for (record, word) in read[3..].iter().zip(words) {
        assert!(record.as_ref().is_err_and(|cause| cause.contains(word)), "{record:?}");
    }
    let asked = setup.stored.lock().unwrap().requests.iter().filter(|request| request.ends_with("/70001")).count();
    assert_eq!(asked, 3, "twice during the outage, and once after it");
    assert_fails(
        records_of(setup.source().avro::<Order>(setup.registry()), 1),
        &["partition 0, offset 3", "tombstone"],
    );

    // An outage says nothing about a record.
    setup.stored.lock().unwrap().outage = usize::MAX;
    let source = setup.source().avro::<Order>(setup.registry().timeout(Duration::from_secs(1)));
    assert_fails(records_of(source.keep_bad(), 1), &["gave up after trying for 1s"]);
}

#[test]
fn debeziums_envelope_is_read_from_avro_whose_schema_refers_to_others() {
    let setup = Setup::new();
    let record = |name: &str, fields: Value| json!({ "type": "record", "name": name, "fields": fields }).to_string();
    let reference = |subject: &str| json!({ "name": subject, "subject": subject, "version": 1 });
    _ = setup.store("Id", json!({ "schema": r#"{"type": "enum", "name": "bank.Id", "symbols": ["a", "b"]}"# }));
    let row = record("bank.Value", json!([{ "name": "id", "type": "Id" }]));
    _ = setup.store("Value", json!({ "schema": row, "references": [reference("Id")] }));
    let fields = json!([
        { "name": "before", "type": ["null", "Value"] },
        { "name": "after", "type": ["null", "Value"] },
        { "name": "op", "type": "string" },
        { "name": "ts_ms", "type": ["null", "long"] },
    ]);
    let schema =
        json!({ "schema": record("bank.Envelope", fields), "references": [reference("Value"), reference("Id")] });
    let envelope = setup.store("orders-value", schema);
    setup.send([envelope(b"\x02\0\x02\x02\x02u\x02\x0a"), envelope(b"\x02\x02\0\x02d\0"), None]);

    let read = records_of(setup.source().avro::<Debezium<Value>>(&setup.url), 1).unwrap();
    let (a, b) = (json!({ "id": "a" }), json!({ "id": "b" }));
    let expected = [Some(Change::Update { before: a, after: b.clone() }), Some(Change::Delete(b)), None];
    assert_eq!(Vec::from_iter(read.into_iter().map(|message| message.change)), expected);
}

#[test]
fn a_wrong_registry_or_login_fails_at_the_start_and_shows_no_password() {
    let setup = Setup::new();
    let read = |registry: Registry| {
        let source = setup.source().avro::<Order>(registry.clone());
        let outcome = records_of(source, 1);
        let shown = format!("{registry:?} {outcome:?}");
        assert!(!shown.contains("s3cret") && !shown.contains("YW5u"), "{shown}");
        outcome
    };
    assert_fails(read(format!("{}elsewhere", setup.url).into()), &["cannot use the schema registry", "404"]);
    assert_fails(read(setup.url.replace("//", "//ann:s3cret@").into()), &["give a password by `.login(..)`"]);
    setup.stored.lock().unwrap().wants_login = true;
    assert_fails(read(setup.registry().login("bob", "s3cret")), &["401"]);
    assert_eq!(read(setup.registry().login("ann", "s3cret")).unwrap(), []);
}

#[derive(Clone, PartialEq, prost::Message)]
struct ProtoOrder {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(string, tag = "2")]
    customer: String,
    #[prost(sint32, repeated, tag = "3")]
    amounts: Vec<i32>,
}

/// An older version of the message.
#[derive(Clone, PartialEq, prost::Message)]
struct OnlyId {
    #[prost(int64, tag = "1")]
    id: i64,
}

#[test]
fn protobuf_has_the_bytes_of_protoc_behind_its_messages_indexes() {
    let (setup, bytes) = (Setup::new(), include_bytes!("schemas/order.pb"));
    let order = ProtoOrder { id: 7, customer: "kundé".to_owned(), amounts: vec![-1, 300] };
    let write = |message: &str| write_all(vec![order.clone()], setup.sink().protobuf(setup.registry(), PROTO, message));
    let places: [(&str, &[u8]); 4] =
        [("Order", &[2, 2]), ("Ping", &[0]), ("Order.Line", &[4, 2, 2]), ("Ping.Line", &[4, 0, 0])];
    places.iter().for_each(|(message, _)| write(message).unwrap());
    assert_eq!(setup.values(), places.map(|(_, indexes)| [&[0, 0, 1, 0x11, 0x70], indexes, bytes].concat()));
    assert_eq!(setup.stored.lock().unwrap().schemas[0].1, json!({ "schema": PROTO, "schemaType": "PROTOBUF" }));
    for message in ["Line", "Ping.Gift", "Hidden", "Commented", "State", ""] {
        assert_fails(write(message), &["the `.proto` has no message"]);
    }

    assert_eq!(records_of(setup.source().protobuf::<ProtoOrder>(), 1).unwrap(), vec![order; 4]);
    setup.send([None, Some(bytes.to_vec()), Some(vec![0, 0, 0, 0, 1, 6, 0]), Some(vec![0, 0, 0, 0, 1, 0, 8])]);
    let read = causes(records_of(setup.source().protobuf::<OnlyId>().keep_bad(), 1).unwrap());
    assert_eq!((read.len(), &read[..4]), (8, &vec![Ok(OnlyId { id: 7 }); 4][..]));
    for (record, word) in read[4..].iter().zip(["tombstone", "wire format", "indexes", "failed to decode"]) {
        assert!(record.as_ref().is_err_and(|cause| cause.contains(word)), "{record:?}");
    }
}

#[test]
fn a_registrys_certificate_is_verified() {
    let (setup, folder) = (Setup::new(), Scratch::new());
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.args(arguments.split_whitespace()).current_dir(folder.root()).stderr(Stdio::null());
        command
    };
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry -keyout key -out cert \
                   -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    assert!(openssl(request).status().unwrap().success());
    // It answers two requests, each with a page about itself.
    let serving = "s_server -accept 127.0.0.1:0 -cert cert -key key -www -naccept 2";
    let mut server = openssl(serving).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let address = lines.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned())).unwrap();

    let registry = Registry::new(format!("https://{address}")).timeout(PATIENCE);
    let trusting = registry.clone().roots(folder.path("cert").to_str().unwrap());
    let [refused, reached] = [registry, trusting].map(|registry| records_of(setup.source().avro::<Order>(registry), 1));
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_fails(refused, &["invalid peer certificate"]);
    assert_fails(reached, &["its answer is not that of a schema registry"]);
}
