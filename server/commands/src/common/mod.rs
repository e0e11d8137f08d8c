//! Argument parsing and replies that the commands of several data types share.

pub mod deadline;
pub mod multi_pop;
pub mod rows;
pub mod sampling;
pub mod scan;
pub mod work;

use rondo_model::error::CollectionError;

use crate::prelude::*;

/// The most elements in one propagated command, so that no replica has to buffer a huge request.
pub const EFFECT_BATCH_LEN: usize = 1024;

/// Reads an integer that is at least 1. Any other argument gives `error`.
pub fn above_zero(args: &mut Args, error: impl Into<Error> + Copy) -> Result<usize> {
    match args.integer_or(error)? {
        0 => Err(error.into()),
        number => Ok(number),
    }
}

/// Reads the `[LIMIT limit]` that ends `SINTERCARD` and `ZINTERCARD`, where 0 means no limit.
pub fn cardinality_limit(args: &mut Args) -> Result<usize> {
    let mut limit = 0;
    while args.flag("LIMIT") {
        limit = args.integer_or(CollectionError::Negative("LIMIT"))?;
    }
    args.finish()?;
    Ok(if limit == 0 { usize::MAX } else { limit })
}
