//! `/metrics`. All but the times of requests is read from each project's state when asked. No label comes from a request.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Instant;

use assent_core::Digest;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use jiff::Timestamp;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use serde::Deserialize;

use super::turns::Courier;
use crate::problem::{Problem, Result};
use crate::settings::Secret;
use crate::{App, Projects};

const SECONDS: [f64; 10] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1.0, 10.0, 60.0];

static REQUESTS: LazyLock<Family<Served, Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(SECONDS)));

/// The `[metrics]` table of the settings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metrics {
    token: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Served {
    part: &'static str,
    status: u16,
}

/// Times one request.
pub struct Stopwatch(&'static str, Instant);

impl Stopwatch {
    /// `path` is the one within the project.
    pub fn start(projects: &Projects, path: &str) -> Option<Self> {
        projects.settings().metrics.as_ref()?;
        let part = match path {
            "/v1/actions" => "decide",
            "/metrics" | "/healthz" | "/livez" | "/readyz" => "monitoring",
            _ if path.starts_with("/v1/") => "api",
            _ => "console",
        };
        Some(Self(part, Instant::now()))
    }

    pub fn stop(self, status: StatusCode) {
        let served = Served { part: self.0, status: status.as_u16() };
        REQUESTS.get_or_create(&served).observe(self.1.elapsed().as_secs_f64());
    }
}

pub async fn scrape(State(projects): State<Projects>, request: Parts) -> Result<impl IntoResponse> {
    // Digests are compared, so the time taken says nothing about the token.
    let is_right = |(set, given): (&Metrics, &str)| Digest::of(set.token.expose()) == Digest::of(given.trim());
    if !projects.settings().metrics.as_ref().zip(crate::auth::bearer_token(&request)).is_some_and(is_right) {
        return Err(Problem::unauthenticated(
            "send `Authorization: Bearer TOKEN`, with the `token` under [metrics] in the server's settings",
        ));
    }
    let mut sheet = Sheet::default();
    let version = [("version", env!("CARGO_PKG_VERSION").to_owned())];
    sheet.gauge("build_info", "The version of this replica", &version, 1);
    sheet.registry.register("assent_request_duration_seconds", "Time until an answer begins", REQUESTS.clone());
    projects.opened().iter().for_each(|app| describe(app, &mut sheet));
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], sheet.text()?))
}

fn describe(app: &App, sheet: &mut Sheet) {
    let (project, now) = ([("project", app.name().to_owned())], Timestamp::now());
    let with = |label, value: &dyn ToString| [project[0].clone(), (label, value.to_string())];
    app.journal().read(|state| {
        let totals = state.totals();
        sheet.counter("records", "Records in the ledger", &project, state.size());
        for (verdict, count) in totals.verdicts() {
            sheet.counter("decisions", "Decisions", &with("verdict", &verdict), count);
        }
        for (result, count) in totals.gate_results() {
            sheet.counter("gate_results", "Pieces of evidence", &with("result", &result), count);
        }
        for (status, count) in totals.outcomes() {
            sheet.counter("outcomes", "Outcomes of allowed actions", &with("status", &status), count);
        }
        let open = state.live_approvals(now).filter(|approval| approval.approved_by.is_none());
        sheet.gauge("open_approvals", "Requests that wait for a person", &project, open.count());
        let going = state.runs().filter(|run| run.holder.is_some());
        sheet.gauge("runs", "Runs that are going", &project, going.count());
        sheet.gauge("pauses", "Pauses in force", &project, state.pauses().count());

        let exporter = super::EXPORTER.iter().map(|exporter| exporter.name());
        for name in app.settings().notices.of(app.name()).map(|one| one.name()).chain(exporter) {
            let (Some(sink), labels) = (state.sink(name), with("sink", &name)) else { continue };
            sheet.gauge("sink_failures", "Attempts that have failed in a row", &labels, sink.failures as usize);
            if sink.exported.is_none() {
                sheet.gauge("notices_waiting", "Notices not yet taken", &labels, sink.owed(now).count());
                sheet.counter("notices_dropped", "Notices given up on", &labels, sink.dropped);
            }
        }
    });
}

type Labels = Vec<(&'static str, String)>;

/// One answer's values.
#[derive(Default)]
struct Sheet {
    registry: Registry,
    counters: BTreeMap<&'static str, Family<Labels, Counter>>,
    gauges: BTreeMap<&'static str, Family<Labels, Gauge>>,
}

impl Sheet {
    fn counter(&mut self, name: &'static str, help: &str, labels: &[(&'static str, String)], value: u64) {
        let family = self.counters.entry(name).or_insert_with(|| registered(&mut self.registry, name, help));
        family.get_or_create(&labels.to_vec()).inc_by(value);
    }

    fn gauge(&mut self, name: &'static str, help: &str, labels: &[(&'static str, String)], value: usize) {
        let family = self.gauges.entry(name).or_insert_with(|| registered(&mut self.registry, name, help));
        family.get_or_create(&labels.to_vec()).set(value as i64);
    }

    /// The library writes OpenMetrics. Prometheus's own format, which every tool reads, differs here only in that a
    /// counter's description names it in full.
    fn text(&self) -> Result<String> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode_registry(&mut text, &self.registry).map_err(Problem::internal)?;
        let in_full = |text: String, name| text.replace(&format!(" assent_{name} "), &format!(" assent_{name}_total "));
        Ok(self.counters.keys().fold(text, in_full))
    }
}

fn registered<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(format!("assent_{name}"), help, metric.clone());
    metric
}
