//! The one order of rounds, and how cores hand shards to each other.
