//! Loads, saves and describes values, as the tests need.

use rondo_rdb::{
    Batch, Checksum, Decoder, Encoder, Entry, Error, FileWriter, MetadataRecord, Options, Splitter,
    Version,
};
use rondo_store::stream::StreamId;
use rondo_store::{Content, Contents, Limits, Value};

pub fn decoder() -> Decoder {
    Decoder::new(Limits::default())
}

pub fn content<'a>(contents: &'a Contents) -> Content<'a> {
    match contents {
        Contents::Bytes(bytes) => Content::Inline(bytes),
        Contents::Value(value) => Content::Value(value),
    }
}

/// Splits a file that arrives in packets of this size.
pub fn split(file: &[u8], packet_bytes: usize) -> Result<Vec<Batch>, Error> {
    let (mut splitter, mut batches) = (Splitter::new(Checksum::Verify), Vec::new());
    for packet in file.chunks(packet_bytes) {
        splitter.feed(packet);
        batches.push(splitter.split()?);
    }
    splitter.finish().map(|_| batches)
}

/// Saves all that `batches` hold, in turn through two shards and through the writer itself.
pub fn save(batches: &[Batch], options: Options) -> Result<Vec<u8>, Error> {
    let mut writer = FileWriter::new(Vec::new(), Version::BASE, options).unwrap();
    for note in batches.iter().flat_map(Batch::notes) {
        match note {
            MetadataRecord::Aux { name, value } => {
                writer.aux(&String::from_utf8_lossy(name), value).unwrap()
            }
            MetadataRecord::Function(source) => writer.function(source).unwrap(),
        }
    }
    let (mut shards, mut decoder) = ([Encoder::new(options), Encoder::new(options)], decoder());
    for (index, record) in batches.iter().flat_map(Batch::records).enumerate() {
        let Some(contents) = record.decode(&mut decoder)? else { continue };
        let (key, deadline_ms, usage) = (record.key, record.deadline_ms, record.usage);
        let entry =
            Entry { db: record.db as usize, key, content: content(&contents), deadline_ms, usage };
        let Some(shard) = shards.get_mut(index % 3) else {
            writer.entry(entry).unwrap();
            continue;
        };
        shard.push(entry).unwrap();
        if shard.piece().len() > 500 {
            writer.piece(&shard.take()).unwrap();
        }
    }
    shards.iter().for_each(|shard| writer.piece(shard.piece()).unwrap());
    let mut finished = writer.finish().unwrap();
    assert_eq!(finished.size_bytes, finished.sink.len() as u64);
    if let Some(header) = finished.header_patch {
        finished.sink[..header.len()].copy_from_slice(&header);
    }
    Ok(finished.sink)
}

/// One line for each key, sorted.
pub fn load(file: &[u8], packet_bytes: usize) -> Result<Vec<String>, Error> {
    let (mut lines, mut decoder) = (Vec::new(), decoder());
    for record in split(file, packet_bytes)?.iter().flat_map(Batch::records) {
        let Some(contents) = record.decode(&mut decoder)? else { continue };
        let deadline = record.deadline_ms.map_or(String::new(), |ms| format!(" until {ms}"));
        let usage = record.usage.map_or(String::new(), |usage| format!(" {usage:?}"));
        let (db, key, value) = (record.db, text(record.key), describe(&contents));
        lines.push(format!("{db} {key}{deadline}{usage}: {value}"));
    }
    lines.sort();
    Ok(lines)
}

fn text(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().escape_ascii().to_string()
}

pub fn describe(contents: &Contents) -> String {
    let sorted = |mut items: Vec<String>| {
        items.sort();
        items
    };
    let items = match contents {
        Contents::Bytes(bytes) => vec![text(bytes)],
        Contents::Value(Value::String(rope)) => vec![text(rope.text().contiguous())],
        Contents::Value(Value::List(list)) => list.iter().map(|item| text(item.to_vec())).collect(),
        Contents::Value(Value::Set(set)) => sorted(set.iter().map(text).collect()),
        Contents::Value(Value::SortedSet(set)) => {
            set.iter().map(|(member, score)| format!("{}={score}", text(member))).collect()
        }
        Contents::Value(Value::Hash(hash)) => {
            let fields = hash.iter().map(|field| {
                let deadline = field.deadline_ms.map_or(String::new(), |ms| format!("@{ms}"));
                format!("{}={}{deadline}", text(field.name), text(field.value))
            });
            sorted(fields.collect())
        }
        Contents::Value(Value::Stream(stream)) => describe_stream(stream),
        Contents::Value(Value::Bloom(bloom)) => {
            let layers = bloom.layers().iter().map(|layer| layer.bytes.text().contiguous());
            [text(bloom.header())].into_iter().chain(layers.map(text)).collect()
        }
    };
    format!("{} {}", content(contents).kind().name(), items.join(" "))
}

fn describe_stream(stream: &rondo_store::Stream) -> Vec<String> {
    let (all, mut items) = (|| StreamId::MIN..=StreamId::MAX, Vec::new());
    for entry in stream.entries().range(all()) {
        items.push(format!("{:?}", entry.id));
        items.extend(entry.fields.map(|(name, value)| format!("{}={}", text(name), text(value))));
    }
    for (name, group) in stream.groups().iter() {
        items.push(format!("group {} read {:?}", text(name), group.progress.read_count));
        let pending = group.pending(all());
        items.extend(pending.map(|(id, delivery)| {
            format!("{id:?}:{}", text(delivery.consumer.as_deref().unwrap_or(b"released")))
        }));
    }
    for (name, producer) in stream.producers().iter().flat_map(|producers| producers.iter()) {
        let records = producer.records();
        items.extend(records.map(|(iid, id)| format!("{}/{}={id:?}", text(name), text(iid))));
    }
    items
}
