//! Bloom filters, with the commands and replies of RedisBloom.

use rondo_model::error::CacheError;
use rondo_resp::Arguments;
use rondo_resp::number::parse_f64;
use rondo_shard::keys::{Deadline, Edit, typed};
use rondo_store::bloom::{Design, EXPANSION_MAX, Full};
use rondo_store::{Bloom, Contents};

use crate::common::rows::*;
use crate::prelude::*;

const RESERVE: Event = Event::new(EventClasses::MODULE, "bf.reserve");
const ADD: Event = Event::new(EventClasses::MODULE, "bf.add");
const LOAD: Event = Event::new(EventClasses::MODULE, "bf.loadchunk");

const CAPACITY_MAX: i64 = 1 << 30;
/// The size of one `BF.SCANDUMP` chunk, which is small enough to copy without holding up a shard.
const PIECE_BYTES: usize = 1 << 20;
/// The cursor that comes with a dump's header. Each later one is this plus the bytes dumped.
const HEADER_CURSOR: usize = 1;

pub fn family() -> Family {
    let writer =
        |name, arity, handler| writer(name, arity, handler, READ_AND_UPDATE).flags(Flags::DENYOOM);
    let reader = |name, arity, handler| reader(name, arity, handler).flags(Flags::FAST);
    let commands = vec![
        writer("bf.reserve", -4, reserve)
            .about(
                "8.0.0",
                "key error-rate:double capacity:int [EXPANSION expansion:int] [NONSCALING]",
                "Creates an empty Bloom filter.",
            )
            .cost(Cost::Bounded),
        writer("bf.add", 3, add)
            .about("8.0.0", "key item", "Adds an item to a Bloom filter.")
            .cost(Cost::Bounded),
        writer("bf.madd", -3, madd)
            .about("8.0.0", "key item...", "Adds items to a Bloom filter.")
            .cost(Cost::Bounded),
        writer("bf.insert", -4, insert)
            .about(
                "8.0.0",
                "key [CAPACITY capacity:int] [ERROR error-rate:double] [EXPANSION expansion:int] \
             [NOCREATE] [NONSCALING] ITEMS item...",
                "Adds items to a Bloom filter, which is created as described if it is missing.",
            )
            .cost(Cost::Bounded),
        writer("bf.loadchunk", 4, load_chunk)
            .about("8.0.0", "key iterator:int data", "Restores one piece that `BF.SCANDUMP` gave.")
            .cost(Cost::Bounded),
        reader("bf.exists", 3, exists).about(
            "8.0.0",
            "key item",
            "Tells whether a Bloom filter may hold an item.",
        ),
        reader("bf.mexists", -3, mexists).about(
            "8.0.0",
            "key item...",
            "Tells which items a Bloom filter may hold.",
        ),
        reader("bf.card", 2, card).about("8.0.0", "key", "Counts a Bloom filter's items."),
        reader("bf.info", -2, info).about(
            "8.0.0",
            "key [(CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION)]",
            "Describes a Bloom filter.",
        ),
        reader("bf.scandump", 3, scan_dump).about(
            "8.0.0",
            "key iterator:int",
            "Gives the next piece of a Bloom filter.",
        ),
    ];
    Family { group: "bf", categories: Categories::BLOOM, commands }
}

fn error_rate(args: &mut Args) -> Result<f64> {
    let rate = parse_f64(args.value()?).ok_or(CacheError::BadFilterSetting("error rate"))?;
    if rate > 0.0 && rate < 1.0 { Ok(rate) } else { Err(CacheError::ErrorRateRange.into()) }
}

fn capacity(args: &mut Args) -> Result<u64> {
    match args.integer_or(CacheError::BadFilterSetting("capacity"))? {
        capacity @ 1..=CAPACITY_MAX => Ok(capacity as u64),
        _ => Err(CacheError::CapacityRange.into()),
    }
}

/// The options `EXPANSION` and `NONSCALING`.
#[derive(Default)]
struct Growth {
    expansion: Option<u32>,
    is_fixed: bool,
}

impl Growth {
    /// Takes the next option, which must be one of the two.
    fn read(&mut self, args: &mut Args) -> Result<()> {
        if args.flag("NONSCALING") {
            self.is_fixed = true;
        } else if args.flag("EXPANSION") {
            let given: i64 = args.integer_or(CacheError::BadFilterSetting("expansion"))?;
            let expansion = u32::try_from(given).ok().filter(|&factor| factor <= EXPANSION_MAX);
            self.expansion = Some(expansion.ok_or(CacheError::ExpansionRange)?);
        } else {
            return Err(Error::Syntax);
        }
        Ok(())
    }

    fn apply(self, design: Design) -> Result<Design> {
        let expansion = match (self.expansion, self.is_fixed) {
            (Some(0), _) | (None, true) => None,
            (Some(_), true) => return Err(CacheError::FixedAndExpanding.into()),
            (given, false) => given.or(design.expansion),
        };
        Ok(Design { expansion, ..design })
    }
}

fn check_missing(cx: &mut Keys, key: &[u8]) -> Result<()> {
    let filter = cx.existing(key).map(typed::<Bloom>).transpose()?;
    if filter.is_some() { Err(CacheError::FilterExists.into()) } else { Ok(()) }
}

fn create(cx: &mut Keys, key: &[u8], bloom: Bloom, event: Event) {
    cx.put(key, Contents::Value(bloom.into()), Deadline::Never, event);
}

/// Opens a filter for writing. A missing one is created from `design`, or is an error without one.
fn open<'e, 'a>(
    cx: &'e mut Keys<'a>,
    key: &'e [u8],
    design: Option<Design>,
) -> Result<Edit<'e, 'a, Bloom>> {
    let Some(design) = design else { return Ok(cx.write(key)?.ok_or(CacheError::NoFilter)?) };
    let mut bloom = cx.write_or_create::<Bloom>(key)?;
    if bloom.is_new() {
        *bloom = Bloom::new(design).ok_or(CacheError::FilterTooLarge)?;
    }
    Ok(bloom)
}

fn reserve(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let design =
        Design { error_rate: error_rate(args)?, capacity: capacity(args)?, ..Design::default() };
    let mut growth = Growth::default();
    while !args.is_empty() {
        growth.read(args)?;
    }
    let design = growth.apply(design)?;
    check_missing(cx, key)?;
    create(cx, key, Bloom::new(design).ok_or(CacheError::FilterTooLarge)?, RESERVE);
    reply.ok();
    Ok(())
}

fn insert_error(full: Full) -> CacheError {
    match full {
        Full::Fixed => CacheError::FilterFull,
        Full::TooLarge => CacheError::FilterTooLarge,
    }
}

fn add(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut bloom = open(cx, args.key(), Some(Design::default()))?;
    let is_new = bloom.insert(args.bytes()).map_err(insert_error)?;
    if is_new {
        bloom.changed(ADD);
    }
    reply.boolean(is_new);
    Ok(())
}

fn add_all(mut bloom: Edit<Bloom>, items: Arguments, reply: &mut Reply) {
    let mut has_changed = false;
    reply.array(items.len());
    for item in items {
        match bloom.insert(item) {
            Ok(is_new) => {
                has_changed |= is_new;
                reply.boolean(is_new);
            }
            Err(full) => reply.error(insert_error(full).to_string()),
        }
    }
    if has_changed {
        bloom.changed(ADD);
    }
}

fn madd(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    add_all(open(cx, args.key(), Some(Design::default()))?, args.rest(), reply);
    Ok(())
}

fn insert(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let (mut design, mut growth, mut may_create) = (Design::default(), Growth::default(), true);
    while !args.is_empty() && !args.flag("ITEMS") {
        if args.flag("CAPACITY") {
            design.capacity = capacity(args)?;
        } else if args.flag("ERROR") {
            design.error_rate = error_rate(args)?;
        } else if args.flag("NOCREATE") {
            may_create = false;
        } else {
            growth.read(args)?;
        }
    }
    if args.is_empty() {
        return Err(args.wrong_arity());
    }
    add_all(open(cx, key, may_create.then_some(growth.apply(design)?))?, args.rest(), reply);
    Ok(())
}

fn exists(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let bloom = cx.read::<Bloom>(args.key())?;
    reply.boolean(bloom.is_some_and(|bloom| bloom.contains(args.bytes())));
    Ok(())
}

fn mexists(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let bloom = cx.read::<Bloom>(args.key())?;
    reply.array(args.len());
    args.rest().for_each(|item| reply.boolean(bloom.is_some_and(|bloom| bloom.contains(item))));
    Ok(())
}

fn card(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<Bloom>(args.key())?.map_or(0, Bloom::item_count));
    Ok(())
}

fn info(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if args.len() > 2 {
        return Err(args.wrong_arity());
    }
    let bloom = cx.read::<Bloom>(args.key())?.ok_or(CacheError::NoFilter)?;
    // RedisBloom counts 32 bytes for the filter's header and 64 for each layer's.
    let size_bytes = 32 + 64 * bloom.layers().len() + bloom.byte_len();
    let properties = [
        ("CAPACITY", ("Capacity", Some(bloom.capacity()))),
        ("SIZE", ("Size", Some(size_bytes as u64))),
        ("FILTERS", ("Number of filters", Some(bloom.layers().len() as u64))),
        ("ITEMS", ("Number of items inserted", Some(bloom.item_count()))),
        ("EXPANSION", ("Expansion rate", bloom.expansion().map(u64::from))),
    ];
    let shown: &[_] = match args.is_empty() {
        true => &properties.map(|(_, property)| property),
        false => &[args.choice(&properties).ok_or(CacheError::FilterProperty)?],
    };
    let has_names = shown.len() > 1 || reply.is_resp3();
    if has_names {
        reply.map(shown.len())
    } else {
        reply.array(1)
    }
    for (name, value) in shown {
        if has_names {
            reply.status(name);
        }
        match value {
            Some(value) => reply.integer(*value),
            None => reply.null(),
        }
    }
    Ok(())
}

fn scan_dump(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let bloom = cx.read::<Bloom>(args.key())?.ok_or(CacheError::NoFilter)?;
    let cursor: usize = args.integer_or(CacheError::FilterCursor)?;
    let (next_cursor, piece) = match cursor.checked_sub(HEADER_CURSOR) {
        None => (HEADER_CURSOR, bloom.header()),
        Some(offset) => {
            let piece = bloom.piece(offset, PIECE_BYTES);
            (if piece.is_empty() { 0 } else { cursor + piece.len() }, piece)
        }
    };
    reply.array(2);
    reply.integer(next_cursor);
    reply.bulk(piece);
    Ok(())
}

fn load_chunk(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let (cursor, piece): (usize, _) = (args.integer_or(CacheError::FilterCursor)?, args.bytes());
    if cursor == HEADER_CURSOR {
        check_missing(cx, key)?;
        create(cx, key, Bloom::from_header(piece).ok_or(CacheError::FilterHeader)?, LOAD);
    } else {
        let mut bloom = open(cx, key, None)?;
        let offset = cursor.checked_sub(HEADER_CURSOR + piece.len());
        if !offset.is_some_and(|offset| bloom.load_piece(offset, piece)) {
            return Err(CacheError::FilterPiece.into());
        }
        bloom.changed(LOAD);
    }
    reply.ok();
    Ok(())
}
