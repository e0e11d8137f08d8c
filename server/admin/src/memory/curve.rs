//! `MEMORY CURVE`: the hit rate that the recent traffic would get at other limits.

use crate::prelude::*;

const POINTS_PER_DOUBLING: i32 = 4;
/// The curve runs from a sixteenth of today's size to eight times it.
const HALVINGS: i32 = 4;
const DOUBLINGS: i32 = 3;

pub struct CurvePoint {
    /// The limit over today's size.
    pub ratio: f64,
    pub limit_bytes: u64,
    pub hit_rate: f64,
}

/// The points in rising order, or none if there has been too little traffic.
pub fn curve_points(cx: &AllShards) -> Vec<CurvePoint> {
    let startup_bytes = cx.server.memory.startup_bytes.get();
    let data_bytes: usize = cx.shards().map(|shard| shard.data_bytes()).sum();
    let counted_bytes = startup_bytes + data_bytes as u64;
    // A limit that is far from reached says nothing about the sizes that matter.
    let limit_bytes = cx.config().memory.limit_bytes as u64;
    let is_near = (1..=2 * counted_bytes).contains(&limit_bytes);
    let size_bytes = if is_near { limit_bytes } else { counted_bytes };

    let limits = (-HALVINGS * POINTS_PER_DOUBLING..=DOUBLINGS * POINTS_PER_DOUBLING).map(|step| {
        let ratio = (f64::from(step) / f64::from(POINTS_PER_DOUBLING)).exp2();
        (ratio, (size_bytes as f64 * ratio) as u64)
    });
    let rooms = limits.clone().map(|(_, limit_bytes)| limit_bytes.saturating_sub(startup_bytes));
    let hit_rates = cx.hit_rates(rooms).unwrap_or_default();
    let point = |((ratio, limit_bytes), hit_rate): (_, f64)| CurvePoint {
        ratio,
        limit_bytes,
        hit_rate: (hit_rate * 1e4).round() / 1e4,
    };
    limits.zip(hit_rates).map(point).collect()
}

pub fn curve(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let resets = args.flag("RESET");
    args.finish()?;
    if resets {
        cx.reset_curve();
        reply.ok();
        return Ok(());
    }
    let points = curve_points(cx);
    reply.array(points.len());
    for CurvePoint { limit_bytes, hit_rate, .. } in points {
        reply.array(2);
        reply.integer(limit_bytes);
        reply.double(hit_rate);
    }
    Ok(())
}
