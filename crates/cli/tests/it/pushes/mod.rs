//! Pushes and credentials, with real git against real servers on loopback.

mod credentials;
mod forge;
mod judging;
mod people;
mod wire;

/// Each body runs over both transports.
macro_rules! over_both {
    ($(fn $name:ident($over:ident) $body:block)*) => {$(
        #[test]
        fn $name() {
            for $over in [super::forge::Over::Http, super::forge::Over::Ssh] $body
        }
    )*};
}
use over_both;

const AGENT_BRANCHES: &str = "may_write = ['src/**']\nmay_push = [{ repo = 'REPO', branches = ['agent/**'] }]\n";

fn with_options(options: &str) -> String {
    AGENT_BRANCHES.replace(" }]", &format!(", options = [{options}] }}]"))
}
