//! `MIGRATE`: reading its options, and handing its keys to the `MIGRATE` client.

use std::time::Duration;

use foldhash::HashSet;
use rondo_config::{HostPort, parse_host};
use rondo_engine::services::migration::{Destination, MigrateJob, MigrateRequest, MigratedKey};
use rondo_model::command::{Begin, Find};
use rondo_shard::keys::Detached;

use crate::prelude::*;

const TAKES: KeyFlags = KeyFlags::RW.union(KeyFlags::ACCESS).union(KeyFlags::DELETE);
const DEFAULT_TIMEOUT_MS: u64 = 1000;

pub fn row() -> Row {
    let listed = KeySpec {
        begin: Begin::Keyword("KEYS", -2),
        find: Find::Range { last: -1, step: 1, limit: 0 },
        flags: TAKES | KeyFlags::INCOMPLETE,
    };
    all_shards_row("migrate", -6, migrate)
        .about(
            "2.6.0",
            "host port:int key destination-db:int timeout:int [COPY] [REPLACE] \
             [AUTH password|AUTH2 username password] [KEYS key...]",
            "Moves keys to another server. With `KEYS`, the single key is empty.",
        )
        .flags(Flags::WRITE | Flags::ALONE)
        .cost(Cost::InPlace)
        .categories(Categories::KEYSPACE | Categories::DANGEROUS)
        .keys(KeySpec::at(3, TAKES))
        .keys(listed)
        .key_finder(find_keys)
        .on_timeout(Handler::Session(|_, _, reply| {
            reply.error(ClusterError::TargetSilent("reading").to_string());
            Ok(())
        }))
        .tips("nondeterministic_output")
}

struct Options<'a> {
    keys: Arguments<'a>,
    keeps_keys: bool,
    replaces: bool,
    credentials: Option<Arguments<'a>>,
}

impl<'a> Options<'a> {
    /// `rest` follows the command's name.
    fn parse(mut rest: Arguments<'a>) -> Result<Self> {
        rest.split_front(2);
        let keys = rest.split_front(1);
        rest.split_front(2);
        let mut options = Options { keys, keeps_keys: false, replaces: false, credentials: None };
        while let Some(word) = rest.next() {
            let is = |known: &str| word.eq_ignore_ascii_case(known.as_bytes());
            let credential_count = usize::from(is("AUTH")) + 2 * usize::from(is("AUTH2"));
            if is("COPY") {
                options.keeps_keys = true;
            } else if is("REPLACE") {
                options.replaces = true;
            } else if (1..=rest.len()).contains(&credential_count) {
                options.credentials = Some(rest.split_front(credential_count));
            } else if !is("KEYS") {
                return Err(Error::Syntax);
            } else if options.keys.get(0).is_some_and(<[u8]>::is_empty) {
                options.keys = rest.split_front(usize::MAX);
            } else {
                return Err(ClusterError::MigrateKeyAndKeys.into());
            }
        }
        Ok(options)
    }
}

fn find_keys<'a>(mut request: Arguments<'a>, visit: &mut dyn FnMut(&'a [u8], KeyFlags)) {
    request.split_front(1);
    // With a bad option the single key still counts, so that ACLs and redirections apply.
    let key_argument = request.clone().skip(2).take(1);
    match Options::parse(request) {
        Ok(options) => options.keys.for_each(|key| visit(key, TAKES)),
        Err(_) => key_argument.for_each(|key| visit(key, TAKES)),
    }
}

fn migrate(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let options = Options::parse(args.clone().rest())?;
    let (host, port, _) = (args.bytes(), args.integer_or(Error::NotInteger)?, args.key());
    let (db, timeout_ms) = (args.integer()?, args.integer()?);
    let host = parse_host(host).ok_or(ReplicationError::Host)?;
    if cx.is_nested() {
        return Err(ClusterError::MigrateNested.into());
    }
    let migrate_client = cx.server.migrate_client()?;
    let mut seen = HashSet::default();
    let pack =
        |key| Some(MigratedKey { value: Detached::copy_of(cx.lookup(key)?), key: Box::from(key) });
    let migrated_keys: Vec<_> =
        options.keys.filter(|key| seen.insert(*key)).filter_map(pack).collect();
    if migrated_keys.is_empty() {
        reply.status("NOKEY");
        return Ok(());
    }
    cx.begin_migration(migrated_keys.iter().map(|migrated_key| migrated_key.key.clone()));
    let timeout_ms = timeout_ms.try_into().ok().filter(|&ms| ms > 0).unwrap_or(DEFAULT_TIMEOUT_MS);
    let request = MigrateRequest {
        destination: Destination {
            address: HostPort { host, port },
            uses_tls: cx.config().cluster.uses_tls,
            credentials: options.credentials.into_iter().flatten().map(Vec::from).collect(),
            db,
        },
        timeout: Duration::from_millis(timeout_ms),
        migrated_keys,
        replaces: options.replaces,
        keeps_keys: options.keeps_keys,
        source_db: cx.db(),
        sent_ms: cx.now_ms(),
        settings: Arc::clone(cx.settings()),
        server: cx.server.to_arc(),
        deferral: cx.defer(),
    };
    migrate_client.send(MigrateJob::Request(Box::new(request)));
    Ok(())
}
