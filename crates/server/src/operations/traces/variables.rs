//! OpenTelemetry's standard variables.

use std::time::Duration;

use assent_core::Sink;
use assent_outbound::http::header::CONTENT_TYPE;
use assent_outbound::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;

use crate::operations::post::address;

const LONGEST_TIMEOUT: Duration = Duration::from_mins(5);
const LARGEST_BATCH: u64 = 10_000;

pub struct Collector {
    pub address: Uri,
    pub headers: HeaderMap,
    pub resource: Vec<(String, String)>,
    pub timeout: Duration,
    pub delay: Duration,
    pub batch: usize,
}

impl Collector {
    /// Unlike an SDK, Assent exports nothing until an endpoint is named. No error quotes a value.
    pub fn named_by(environment: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let get = |name: &str| Some(environment(&format!("OTEL_{name}"))?.trim().to_owned()).filter(|v| !v.is_empty());
        let option = |name| get(&format!("EXPORTER_OTLP_TRACES_{name}")).or(get(&format!("EXPORTER_OTLP_{name}")));
        let is_off = get("SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || get("TRACES_EXPORTER").is_some_and(|names| !names.to_lowercase().contains("otlp"));
        let beneath_base = || Some(format!("{}/v1/traces", get("EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')));
        let Some(endpoint) = get("EXPORTER_OTLP_TRACES_ENDPOINT").or_else(beneath_base).filter(|_| !is_off) else {
            return Ok(None);
        };
        if option("PROTOCOL").is_some_and(|name| name.eq_ignore_ascii_case("grpc")) {
            return Err("Assent does not speak gRPC; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf".into());
        }
        let mut resource = vec![("service.name".to_owned(), "assent".to_owned())];
        let given = pairs(get("RESOURCE_ATTRIBUTES")).ok_or("OTEL_RESOURCE_ATTRIBUTES must look like a=1,b=2")?;
        for (key, value) in given.into_iter().chain(get("SERVICE_NAME").map(|name| ("service.name".into(), name))) {
            resource.retain(|(known, _)| *known != key);
            resource.push((key, value));
        }
        let number = |text: Option<String>| text?.parse::<u64>().ok().filter(|number| *number > 0);
        let time = |text, usual| Duration::from_millis(number(text).unwrap_or(usual));
        Ok(Some(Self {
            address: address(&endpoint).map_err(|why| format!("OTEL_EXPORTER_OTLP_ENDPOINT: {why}"))?,
            headers: headers(option("HEADERS")).ok_or("OTEL_EXPORTER_OTLP_HEADERS must look like a=1,b=2")?,
            resource,
            timeout: time(option("TIMEOUT"), 10_000).min(LONGEST_TIMEOUT),
            delay: time(get("BSP_SCHEDULE_DELAY"), 5_000).min(Sink::LONGEST_WAIT),
            batch: number(get("BSP_MAX_EXPORT_BATCH_SIZE")).unwrap_or(512).min(LARGEST_BATCH) as usize,
        }))
    }
}

fn headers(list: Option<String>) -> Option<HeaderMap> {
    let header = |(name, value): (String, String)| Some((HeaderName::try_from(name).ok()?, value.try_into().ok()?));
    let mut headers: HeaderMap = pairs(list)?.into_iter().map(header).collect::<Option<_>>()?;
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
    Some(headers)
}

fn pairs(list: Option<String>) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let items = list.iter().flat_map(|list| list.split(',')).filter(|item| !item.trim().is_empty());
    items.map(|item| item.split_once('=').and_then(|(key, value)| decode(key).zip(decode(value)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collector(variables: &[(&str, &str)]) -> Result<Option<Collector>, String> {
        Collector::named_by(|name| variables.iter().find(|(key, _)| name[5..] == **key).map(|(_, v)| v.to_string()))
    }

    const BASE: (&str, &str) = ("EXPORTER_OTLP_ENDPOINT", "https://example.com/otlp/ ");

    #[test]
    fn a_variable_for_traces_wins_and_its_address_is_used_as_it_is() {
        assert_eq!(collector(&[BASE]).unwrap().unwrap().address, "https://example.com/otlp/v1/traces");
        let found = collector(&[
            BASE,
            ("EXPORTER_OTLP_TRACES_ENDPOINT", "https://example.com/in"),
            ("EXPORTER_OTLP_HEADERS", "other=1"),
            ("EXPORTER_OTLP_TRACES_HEADERS", "Authorization = Basic%20YQ==, "),
            ("RESOURCE_ATTRIBUTES", "service.name=a,team=b%2Cc"),
            ("SERVICE_NAME", "d"),
        ]);
        let found = found.unwrap().unwrap();
        assert_eq!(found.address, "https://example.com/in");
        assert_eq!((found.headers.len(), found.headers["authorization"].as_bytes()), (2, &b"Basic YQ=="[..]));
        assert_eq!(found.resource, [("team".into(), "b,c".into()), ("service.name".into(), "d".into())]);
    }

    #[test]
    fn nothing_is_exported_unasked_and_errors_quote_nothing() {
        let empty = ("EXPORTER_OTLP_ENDPOINT", "");
        for off in [&[][..], &[empty], &[BASE, ("SDK_DISABLED", "TRUE")], &[BASE, ("TRACES_EXPORTER", "none")]] {
            assert!(collector(off).unwrap().is_none());
        }
        for bad in [("EXPORTER_OTLP_HEADERS", "hush"), ("EXPORTER_OTLP_PROTOCOL", "grpc"), (empty.0, "hush:4318")] {
            assert!(!collector(&[bad, BASE]).err().unwrap().contains("hush"));
        }
    }
}
