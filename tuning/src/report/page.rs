//! The report: one HTML page that needs no script and no other file.

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Results, charts};
use crate::capacity::Plan;
use crate::case_result::CaseResult;
use crate::doctor::Finding;
use crate::experiment::{Axis, Experiment, ServerKind};
use crate::host::Host;
use crate::sweep_result::SweepResult;
use crate::units::{bytes, count, microseconds, percent};

pub fn render(
    experiment: &Experiment,
    host: &Host,
    findings: &[Finding],
    results: &Results,
) -> Result<String> {
    let body = html! {
        header {
            p.quiet {
                "rondo-tune · " (host.cpu_model) " · " (host.usable_cpus) " CPUs · "
                (bytes(host.memory_bytes as f64))
            }
            h1 { (experiment.name) }
            @if let Some(about) = &experiment.about { p { (about) } }
        }
        @if let Some(plan) = results.plan {
            (capacity(plan)?)
        }
        @for sweep in results.sweeps.iter().filter(|all| !all.results.is_empty()) {
            (sweep_section(sweep)?)
        }
        (settings(experiment, results))
        (machine(host, findings))
    };
    Ok(document(&experiment.name, body))
}

pub fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · rondo-tune" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

fn capacity(plan: &Plan) -> Result<Markup> {
    Ok(html! {
        section {
            div.answers {
                @for (heading, sentences) in &plan.summary {
                    div.card {
                        h3 { (heading) }
                        @for sentence in sentences { p { (sentence) } }
                    }
                }
            }
            div.charts {
                (charts::memory(plan)?)
                div.card { h3 { "Configuration" } pre { (plan.config) } }
            }
        }
    })
}

fn sweep_section(sweep: &SweepResult) -> Result<Markup> {
    let mut axes = sweep.axes();
    let constant: Vec<_> = Axis::all().filter(|axis| !axes.contains(axis)).collect();
    if axes.is_empty() {
        axes.push(Axis::Server);
    }
    let has_ratios = sweep.results.iter().any(|result| sweep.ratio(result).is_some());
    Ok(html! {
        section {
            h2 { (sweep.name) }
            p.quiet { (sweep.results[0].case.label(&constant)) }
            ul.findings {
                @for finding in sweep.findings() {
                li.first[finding.starts_with("Best: ")] { (finding) }
                }
            }
            div.charts { (charts::of(sweep)?) }
            div.scroll {
                table {
                    tr {
                        @for axis in &axes { th { (axis.name()) } }
                        @for (name, _) in figures(&sweep.results[0]) { th.number { (name) } }
                        @if has_ratios { th.number { "ratio" } }
                        th { "verdict" }
                    }
                    @for (result, verdict) in sweep.verdicts() {
                        tr.best[sweep.is_best(result)] {
                            @for &axis in &axes { td { (result.case.show(axis).unwrap_or("–".into())) } }
                            @for (_, figure) in figures(result) {
                                td.number { (figure.unwrap_or("–".into())) }
                            }
                            @if has_ratios { td.number { (sweep.ratio(result).map_or("–".into(), |ratio| format!("{ratio:.2}×"))) } }
                            td.verdict {
                                (verdict.unwrap_or_default())
                                @for caveat in result.caveats() { small.caveat { (caveat) } }
                            }
                        }
                    }
                }
            }
        }
    })
}

fn figures(result: &CaseResult) -> [(&'static str, Option<String>); 10] {
    let latency = |percentile| Some(microseconds(result.latency_us(percentile)));
    let whole_percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let rates = result.statistics(|trial| Some(trial.operations_per_second));
    [
        ("ops/s", Some(count(result.throughput()))),
        ("±", rates.and_then(|rates| rates.spread()).map(whole_percent)),
        ("p50", latency(50.0)),
        ("p99", latency(99.0)),
        ("p99.9", latency(99.9)),
        ("hits", result.median(|trial| trial.hit_rate).map(percent)),
        ("memory", result.median(|trial| trial.used_memory_bytes).map(bytes)),
        ("CPU each", result.median(|trial| trial.cpu_us_each).map(microseconds)),
        ("server CPU", result.median(|trial| trial.server_busy).map(whole_percent)),
        ("load CPU", result.median(|trial| Some(trial.generator_busy)).map(whole_percent)),
    ]
}

fn settings(experiment: &Experiment, results: &Results) -> Markup {
    let method = &experiment.method;
    let version = |name: &str| {
        let mut results = results.sweeps.iter().flat_map(|all| &all.results);
        Some(
            &results.find(|one| one.case.text(Axis::Server) == Some(name))?.trials.first()?.version,
        )
    };
    let measured =
        experiment.servers.iter().filter_map(|server| Some((server, version(&server.name)?)));
    html! {
        section {
            h2 { "Settings" }
            dl {
                dt { "Trials" }
                dd {
                    (experiment.repeats) " of " (method.seconds) " s for each case, after "
                    (count(method.warmup_operations as f64)) " operations of warm-up, "
                    "and up to " (method.warmup_seconds) " s more for the hit rate to settle. "
                    "Figures are medians, and ± is half the range."
                }
                dt { "Load threads" } dd { (method.load_threads) }
                dt { "Keys" } dd { (count(method.keys as f64)) }
                @for (server, version) in measured {
                    dt { "Server " (server.name) }
                    dd {
                        (version)
                        @match &server.kind {
                            ServerKind::Started(launch) => {
                                ", started anew for each trial: "
                                code {
                                    (launch.program.display())
                                    @for (name, value) in &launch.directives { " --" (name) " " (value) }
                                }
                            }
                            ServerKind::External(address) => {
                                ", running at " code { (address.host) ":" (address.port) }
                            }
                        }
                    }
                }
                @if !method.setup.is_empty() { dt { "Setup" } dd { pre { (method.setup.join("\n")) } } }
                @if !method.fill.is_empty() { dt { "Fill" } dd { pre { (method.fill.join("\n")) } } }
                @for (name, templates) in &experiment.mixes {
                    dt { "Mix " (name) } dd { pre { (templates.join("\n")) } }
                }
            }
        }
    }
}

fn machine(host: &Host, findings: &[Finding]) -> Markup {
    html! {
        section {
            h2 { "Host" }
            dl {
                dt { "Machine" } dd { (host.name) ", Linux " (host.kernel) }
                @for finding in findings {
                    dt { (finding.topic) }
                    dd {
                        (finding.found)
                        @if let Some(advice) = &finding.advice {
                            small.caveat { "Cost: " (advice.cost) }
                            small.quiet { "Fix: " (advice.fix) }
                        }
                    }
                }
            }
        }
    }
}
