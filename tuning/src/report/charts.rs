//! Chooses the charts that a sweep's results can fill, and their series.

use anyhow::Result;
use maud::{Markup, PreEscaped, html};

use crate::capacity::Plan;
use crate::case_result::CaseResult;
use crate::chart::{self, Bars, COLORS, Scale, Series};
use crate::experiment::{Axis, Case};
use crate::measurement::{Measurement, PERCENTILES};
use crate::sweep_result::SweepResult;
use crate::units;

type Draw<'a> = &'a dyn Fn(&[Series]) -> Result<String>;

/// Cases that differ only on one axis.
struct Curve<'a> {
    name: String,
    members: Vec<&'a CaseResult>,
}

pub fn of(sweep: &SweepResult) -> Result<Markup> {
    let axes = sweep.axes();
    let along = [Axis::Rate, Axis::Connections, Axis::Depth, Axis::Maxmemory, Axis::Shards];
    let along = along.into_iter().find(|axis| axes.contains(axis));
    let curves = curves(sweep, along);
    // Only the last case of each curve is drawn in detail, to keep those charts readable.
    let chosen: Vec<_> = match &curves[..] {
        [only] => only.members.clone(),
        _ => curves.iter().filter_map(|curve| curve.members.last().copied()).collect(),
    };
    Ok(html! {
        (servers(sweep)?)
        @if axes.contains(&Axis::Maxmemory) { (hit_rates(sweep)?) }
        (throughput(&curves, along)?)
        (percentiles(&chosen, &axes)?)
        (shard_loads(&chosen, &axes)?)
    })
}

/// Sets the servers side by side on each load, if there are few enough loads to name.
fn servers(sweep: &SweepResult) -> Result<Markup> {
    let mut axes = sweep.axes();
    let has_servers = axes.contains(&Axis::Server);
    axes.retain(|&axis| axis != Axis::Server);
    let loads = curves(sweep, Some(Axis::Server));
    let loads = if axes.is_empty() {
        vec![Curve { name: String::new(), members: sweep.results.iter().collect() }]
    } else {
        loads
    };
    if !has_servers || loads.len() > 3 || axes.len() > 1 {
        return Ok(html! {});
    }
    let mut names =
        Vec::from_iter(sweep.results.iter().map(|result| result.case.label(&[Axis::Server])));
    names.dedup();
    let chart = |title: &str,
                 note,
                 read: fn(&Measurement) -> Option<f64>,
                 show: fn(f64) -> String| {
        let bars = |name: &String| {
            let bar = |(load, place): (&Curve, u8)| {
                let own =
                    load.members.iter().find(|one| one.case.text(Axis::Server) == Some(name))?;
                Some((place.into(), own.median(read)?))
            };
            Series { name: name.clone(), points: loads.iter().zip(0..).filter_map(bar).collect() }
        };
        let series = Vec::from_iter(names.iter().map(bars));
        let y = Scale::linear("", ys(&series), 1.0, show);
        figures(title, note, &series, &|some| {
            let groups = loads.iter().map(|load| load.name.clone()).collect();
            Bars { title: "", groups, y: y.clone(), show, has_legend: false }.draw(some)
        })
    };
    Ok(html! {
        (chart("Operations a second", "Higher is better.", |trial| Some(trial.operations_per_second), units::count)?)
        (chart("CPU for each operation", "Lower is better.", |trial| trial.cpu_us_each, units::microseconds)?)
    })
}

fn curves(sweep: &SweepResult, along: Option<Axis>) -> Vec<Curve<'_>> {
    let mut axes = sweep.axes();
    axes.retain(|&axis| Some(axis) != along);
    let mut curves: Vec<Curve> = Vec::new();
    for result in &sweep.results {
        let name = result.case.label(&axes);
        match curves.iter_mut().find(|curve| curve.name == name) {
            Some(curve) => curve.members.push(result),
            None => curves.push(Curve { name, members: vec![result] }),
        }
    }
    let place = |case: &Case| along.and_then(|axis| case.count(axis));
    curves.iter_mut().for_each(|curve| curve.members.sort_by_key(|member| place(&member.case)));
    curves
}

impl Curve<'_> {
    fn series(&self, point: impl Fn(&CaseResult) -> Option<(f64, f64)>) -> Series {
        Series {
            name: self.name.clone(),
            points: self.members.iter().filter_map(|member| point(member)).collect(),
        }
    }
}

fn xs(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|series| &series.points).map(|point| point.0)
}

fn ys(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|series| &series.points).map(|point| point.1)
}

fn bytes_scale(title: &str, values: impl Iterator<Item = f64>) -> Scale {
    let greatest = values.fold(1.0, f64::max);
    Scale::linear(
        title,
        [greatest].into_iter(),
        1024f64.powf(greatest.log(1024.0).floor()),
        units::bytes,
    )
}

fn throughput(curves: &[Curve], along: Option<Axis>) -> Result<Markup> {
    let point = |result: &CaseResult| Some((result.throughput(), result.latency_us(99.0)));
    let series: Vec<_> = curves.iter().map(|curve| curve.series(point)).collect();
    let x = Scale::linear("operations a second", xs(&series), 1.0, units::count);
    let y = Scale::logarithmic("p99 latency", ys(&series), units::microseconds);
    let lines = along.map(|axis| format!(" Each line follows {} upward.", axis.name()));
    let note = format!("Lower right is better.{}", lines.unwrap_or_default());
    line_figures("Throughput against latency", &note, &series, (x, y))
}

fn percentiles(results: &[&CaseResult], axes: &[Axis]) -> Result<Markup> {
    let nines = |percentile: f64| -(1.0 - percentile / 100.0).log10();
    let line = |result: &&CaseResult| Series {
        name: result.case.label(axes),
        points: PERCENTILES.map(|at| (nines(at), result.latency_us(at))).into(),
    };
    let series: Vec<_> = results.iter().map(line).collect();
    let ticks = [50.0, 90.0, 99.0, 99.9, 99.99].map(|at| (nines(at), format!("p{at}")));
    let x = Scale::of_ticks("percentile", ticks.into());
    let y = Scale::logarithmic("latency", ys(&series), units::microseconds);
    let note = "The median of the repeats at each percentile.";
    line_figures("Latency percentiles", note, &series, (x, y))
}

fn hit_rates(sweep: &SweepResult) -> Result<Markup> {
    let point = |result: &CaseResult| {
        let limit = result.case.count(Axis::Maxmemory).filter(|&limit| limit > 0);
        let bytes =
            limit.map(|limit| limit as f64).or(result.median(|trial| trial.used_memory_bytes));
        bytes.zip(result.median(|trial| trial.hit_rate))
    };
    let curves = curves(sweep, Some(Axis::Maxmemory));
    let mut series: Vec<_> = curves.iter().map(|curve| curve.series(point)).collect();
    series
        .iter_mut()
        .for_each(|series| series.points.sort_by(|one, other| one.0.total_cmp(&other.0)));
    let x = bytes_scale("maxmemory", xs(&series));
    let y = Scale::between("hit rate", ys(&series).fold(0.95, f64::min)..1.0, 1.0, units::percent);
    let note = "A case without a limit stands at the memory that it used.";
    line_figures("Hit rate against memory", note, &series, (x, y))
}

fn shard_loads(results: &[&CaseResult], axes: &[Axis]) -> Result<Markup> {
    let bars = |result: &&CaseResult| {
        let busy = |shard: usize| result.median(|trial| Some(trial.shards.get(shard)?.busy));
        let points = (0..).map_while(|shard: usize| Some((shard as f64, busy(shard)?)));
        Series { name: result.case.label(axes), points: points.collect() }
    };
    let mut series: Vec<_> = results.iter().map(bars).collect();
    series.retain(|series| series.points.len() > 1);
    let shards = series.iter().map(|series| series.points.len()).max().unwrap_or(0);
    let y = Scale::linear("busy", ys(&series), 1.0, units::percent);
    let note = "The share of the time spent on commands, without socket calls.";
    figures("Load for each shard", note, &series, &|some| {
        let groups = (0..shards).map(|shard| shard.to_string()).collect();
        Bars { title: "shard", groups, y: y.clone(), show: units::percent, has_legend: false }
            .draw(some)
    })
}

pub fn memory(plan: &Plan) -> Result<Markup> {
    let (memory, keys) = (&plan.memory, plan.keys as f64);
    let samples = memory.samples.iter().map(|sample| (sample.keys as f64, sample.resident_bytes));
    let line = |name: &str, points| Series { name: name.into(), points };
    let mut series = vec![
        line("forecast", vec![(0.0, memory.fixed_bytes), (keys, memory.resident_bytes)]),
        line("samples", samples.collect()),
    ];
    series.extend(memory.measured_bytes.map(|bytes| line("the whole set", vec![(keys, bytes)])));
    let x = Scale::linear("keys", xs(&series), 1.0, units::count);
    let y = bytes_scale("resident memory", ys(&series));
    let note = "Each sample is loaded into a new server.";
    line_figures("Memory against keys", note, &series, (x, y))
}

pub fn curve(curve: &crate::curve::Curve, goal: f64) -> Result<Markup> {
    let (points, (most_bytes, _)) = (curve.points().to_vec(), curve.last());
    let goal_line = vec![(points[0].0, goal), (most_bytes, goal)];
    let series = [
        Series { name: "LRU".into(), points },
        Series { name: format!("the goal, {}", units::percent(goal)), points: goal_line },
    ];
    let x = Scale::doubling("maxmemory", xs(&series), units::bytes);
    let y = Scale::between("hit rate", ys(&series).fold(0.95, f64::min)..1.0, 1.0, units::percent);
    let note = "Clients are taken to fill what they miss.";
    line_figures("What the reads would get", note, &series, (x, y))
}

fn line_figures(
    title: &str,
    note: &str,
    series: &[Series],
    (x, y): (Scale, Scale),
) -> Result<Markup> {
    figures(title, note, series, &|some| chart::lines(x.clone(), y.clone(), some))
}

/// Draws as many charts as it takes to give each series a color of its own.
fn figures(title: &str, note: &str, series: &[Series], draw: Draw) -> Result<Markup> {
    Ok(html! {
        @for some in series.chunks(COLORS.len()).filter(|some| xs(some).next().is_some()) {
            figure {
                figcaption { h3 { (title) } p { (note) } }
                div role="img" aria-label=(title) { (PreEscaped(draw(some)?)) }
                ul.legend {
                    @for (series, (red, green, blue)) in some.iter().zip(COLORS) {
                        li { i style={ "background:rgb(" (red) "," (green) "," (blue) ")" } {} (series.name) }
                    }
                }
            }
        }
    })
}
