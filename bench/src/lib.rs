//! A load generator for RESP servers.
