//! The geospatial commands. An index is a sorted set whose scores encode positions.

mod members;
mod polygon;
mod query;
mod search;
mod values;

use rondo_model::command::Begin;

use crate::common::rows::*;
use crate::prelude::*;

pub fn family() -> Family {
    let commands = [member_rows(), search_rows(), radius_rows()].concat();
    Family { group: "geo", categories: Categories::GEO, commands }
}

/// A search whose options, from position `OPTIONS` on, may name a key for the result.
fn storer<const OPTIONS: usize>(name: &'static str, handler: Handler) -> Row {
    let after = |word| KeySpec {
        begin: Begin::Keyword(word, OPTIONS as isize),
        ..KeySpec::at(0, OVERWRITE)
    };
    Row::new(name, -(OPTIONS as i32), handler)
        .flags(Flags::WRITE | Flags::DENYOOM)
        .keys(KeySpec::at(1, READ))
        .keys(after("STORE"))
        .keys(after("STOREDIST"))
        .key_finder(query::find_keys::<OPTIONS>)
        .cost(Cost::LargeWrite)
}

fn member_rows() -> Vec<Row> {
    vec![
        writer("geoadd", -5, members::geoadd, UPDATE)
            .about(
                "3.2.0",
                "key [NX|XX] [CH] (longitude:double latitude:double member)...",
                "Adds members at positions, or moves them.",
            )
            .flags(Flags::DENYOOM)
            .cost(Cost::Bounded),
        reader("geodist", -4, members::geodist)
            .about(
                "3.2.0",
                "key member1 member2 [M|KM|FT|MI]",
                "Measures the distance between two members.",
            )
            .cost(Cost::Bounded),
        reader("geohash", -2, members::geohash)
            .about("3.2.0", "key [member...]", "Reads positions as geohashes.")
            .cost(Cost::Bounded),
        reader("geopos", -2, members::geopos)
            .about("3.2.0", "key [member...]", "Reads positions as longitudes and latitudes.")
            .cost(Cost::Bounded),
    ]
}

fn search_rows() -> Vec<Row> {
    vec![
        reader("geosearch", -7, search::geosearch)
            .about(
                "6.2.0",
                "key (FROMMEMBER member|FROMLONLAT longitude:double latitude:double) \
             (BYRADIUS radius:double (M|KM|FT|MI)|BYBOX width:double height:double (M|KM|FT|MI)) \
             [ASC|DESC] [COUNT count:int [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
                "Finds the members within a circle or a box.",
            )
            .cost(Cost::LargeRead),
        writer("geosearchstore", -8, search::geosearchstore, OVERWRITE)
            .about(
                "6.2.0",
                "destination:key source:key \
                 (FROMMEMBER member|FROMLONLAT longitude:double latitude:double) \
                 (BYRADIUS radius:double (M|KM|FT|MI)|BYBOX width:double height:double \
                 (M|KM|FT|MI)) [ASC|DESC] [COUNT count:int [ANY]] [STOREDIST]",
                "Stores the members within a circle or a box.",
            )
            .flags(Flags::DENYOOM)
            .keys(KeySpec::at(2, READ))
            .cost(Cost::LargeWrite),
    ]
}

fn radius_rows() -> Vec<Row> {
    vec![
        storer::<6>("georadius", search::georadius).about(
            "3.2.0",
            "key longitude:double latitude:double radius:double (M|KM|FT|MI) [WITHCOORD] \
             [WITHDIST] [WITHHASH] [COUNT count:int [ANY]] [ASC|DESC] \
             [STORE destination:key|STOREDIST destination:key]",
            "Finds or stores the members near a position.",
        ),
        reader("georadius_ro", -6, search::georadius)
            .about(
                "3.2.10",
                "key longitude:double latitude:double radius:double (M|KM|FT|MI) [WITHCOORD] \
             [WITHDIST] [WITHHASH] [COUNT count:int [ANY]] [ASC|DESC]",
                "Finds the members near a position.",
            )
            .cost(Cost::LargeRead),
        storer::<5>("georadiusbymember", search::georadiusbymember).about(
            "3.2.0",
            "key member radius:double (M|KM|FT|MI) [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count:int [ANY]] [ASC|DESC] [STORE destination:key|STOREDIST destination:key]",
            "Finds or stores the members near a member.",
        ),
        reader("georadiusbymember_ro", -5, search::georadiusbymember)
            .about(
                "3.2.10",
                "key member radius:double (M|KM|FT|MI) [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count:int [ANY]] [ASC|DESC]",
                "Finds the members near a member.",
            )
            .cost(Cost::LargeRead),
    ]
}
