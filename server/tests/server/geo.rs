//! Geospatial indexes.

use crate::support::*;

#[test]
fn positions_are_stored_as_scores() {
    check_transcript(
        "GEOADD g 13.361389 38.115556 Palermo 15.087269 37.502669 Catania
         ZSCORE g Palermo => 3479099956230698
         GEOPOS g Palermo Rome => [[13.361389338970184, 38.1155563954963], *nil]
         GEOHASH g Palermo Rome => [sqc8b49rny0, nil]
         GEODIST g Palermo Catania km => 166.2742
         GEODIST g Palermo Rome => nil
         GEODIST g Palermo Catania yd => -ERR unsupported unit provided. please use M, KM, FT, MI
         GEOADD g XX CH 14 38 Palermo 12 42 Rome => :1
         GEOADD g 12 42 Rome 0 86 Pole => -ERR invalid longitude,latitude pair 0.000000,86.000000
         ZCARD g => :2
         HELLO 3
         GEOPOS g Catania => [[,15.087267458438873, ,37.50266842333162]]",
    );
}

#[test]
fn searches_find_sort_and_describe() {
    check_transcript(
        "GEOADD g 13.361389 38.115556 Palermo 15.087269 37.502669 Catania
         GEORADIUS g 15 37 100 km => [Catania]
         GEORADIUS_RO g 15 37 200 km DESC WITHDIST => [[Palermo, 190.4424], [Catania, 56.4413]]
         GEORADIUS g 15 37 200 km COUNT 1 WITHHASH => [[Catania, :3479447370796909]]
         GEORADIUS g 15 37 200 km COUNT 1 ANY => [Palermo]
         GEORADIUSBYMEMBER g Palermo 0 m => [Palermo]
         GEORADIUSBYMEMBER g Rome 1 m => -ERR could not decode requested zset member
         GEOSEARCH g FROMLONLAT 15 37 BYBOX 400 400 km ASC => [Catania, Palermo]
         GEOSEARCH g FROMMEMBER Catania BYBOX 400 10 km => [Catania]
         GEOSEARCH missing FROMMEMBER Catania BYRADIUS 1 m => []
         GEOSEARCH g FROMMEMBER Catania BYRADIUS -1 m => -ERR radius cannot be negative
         GEORADIUS g 15 37 1 km ANY => -ERR the ANY argument requires COUNT argument",
    );
}

#[test]
fn results_are_stored_under_the_last_key_given() {
    check_transcript(
        "GEOADD g 13.361389 38.115556 Palermo 15.087269 37.502669 Catania
         GEORADIUS g 15 37 200 km STORE a STORE b STORE c => :2
         EXISTS a b => :0
         GEOHASH c Catania => [sqdtr74hyu0]
         GEOSEARCHSTORE d g FROMLONLAT 15 37 BYRADIUS 200 km STOREDIST => :2
         ZRANGE d 56 57 BYSCORE => [Catania]
         GEOSEARCHSTORE d missing FROMLONLAT 15 37 BYRADIUS 200 km => :0
         EXISTS d => :0
         GEORADIUS_RO g 15 37 200 km STORE a => -ERR syntax error",
    );
}
