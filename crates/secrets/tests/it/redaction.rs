use std::borrow::Cow;

use assent_secrets::{redact, shorten};

use crate::template::{expand, gzip};

/// The part between `‹` and `›` must be masked, and nothing else.
const MASKED: &[&str] = &[
    "git push https://a:‹{{alnum:20}}›@git.example.com/a.git",
    "psql postgres://a:‹pw›@localhost/a",
    "https://a.example.com/v1?q=1&access_token=‹{{hex:32}}›&page=2",
    "https://a.example.com/v1?key=‹{{alnum:30}}›",
    "https://a.example.com/v1?token=‹short1›",
    "https://a.example.com/cb?code=‹{{alnum:32}}›&state=1",
    "/v1/a?sig=‹{{alnum:20}}%2B{{alnum:20}}%3D›",
    "/v1/a?password=‹a%20b›&x=1",
    "tool --password ‹letmein› run",
    "tool --token=‹{{alnum:12}}› run",
    "PGPASSWORD=‹swordfish› psql",
    "mysql -p‹swordfish› app",
    "curl -u a:‹swordfish› https://a.example.com",
    "curl -H 'Authorization: Bearer ‹{{b64url:40}}›' https://a.example.com",
    "Authorization: Basic ‹«base64 a:{{alnum:10}}»›",
    r#"{"user":"a","password":"‹two words›","n":1}"#,
    r#"{"api_key":"‹{{alnum:900}}›"}"#,
    r#"{"command":"login --password \"‹{{alnum:16}}›\"\nls"}"#,
    r#"["tool","--password","‹swordfish›"]"#,
    "é failed: ‹gh{{}}p_{{alnum:36}}› was refused",
    "echo ‹«base64 gh{{}}p_{{alnum:35}}»› | base64 -d",
    "-----BEGIN PRIV{{}}ATE KEY-----⏎‹{{b64:64}}⏎{{b64:64}}⏎{{b64:12}}›⏎-----END PRIV{{}}ATE KEY-----",
];

#[test]
fn only_the_secret_is_masked() {
    let mut wrong = Vec::new();
    for template in MASKED {
        let marked = expand(template, 1);
        let (front, back) = (marked.split('‹').next().unwrap(), marked.rsplit('›').next().unwrap());
        let masked = redact(&marked.replace(['‹', '›'], "")).into_owned();
        let masks = vec!["[redacted]"; marked[front.len()..marked.len() - back.len()].lines().count()].join("\n");
        if masked != format!("{front}{masks}{back}") || redact(&masked) != masked {
            wrong.push(masked);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_token_in_a_long_path_is_masked() {
    let (folders, token) = ("/a".repeat(200), expand("gh{{}}p_{{alnum:36}}", 1));
    assert_eq!(redact(&format!("/{token}{folders}/{token}/end")), format!("/[redacted]{folders}/[redacted]/end"));
}

#[test]
fn no_cut_keeps_a_part_of_a_secret() {
    for template in MASKED {
        let text = expand(template, 1).replace(['‹', '›'], "");
        let masked = redact(&text);
        for limit in 0..text.chars().count().min(150) {
            let short = shorten(&text, limit);
            assert!(masked.starts_with(short.trim_end_matches('…')), "{short}");
            assert!(short.chars().count() <= limit + 1, "{short}");
        }
    }
}

#[test]
fn a_secret_far_past_the_cut_is_masked_when_masks_bring_it_into_view() {
    let text = expand("gh{{}}p_{{alnum:36}} ", 1).repeat(1000);
    assert_eq!(shorten(&text, 5500), "[redacted] ".repeat(500) + "…");
    assert_eq!([shorten("één", 3), shorten("één", 2)], ["één", "éé…"]);
}

#[test]
fn ordinary_text_is_borrowed() {
    for template in [
        "cargo test -p app -- --nocapture",
        "git checkout {{hex:40}}",
        "https://a.example.com/v1/messages?beta=true&page_token={{alnum:20}}",
        "tool --password $PASSWORD --token-file /run/token",
        r#"{"max_tokens":100000,"key":"name"}"#,
        "test auth::password_is_checked ... ok",
        "PASS: test_login\n--- PASS: TestToken (0.00s)\npass: 12",
        "error: unexpected token: identifier",
        "PWD=/home/a/project",
    ] {
        let text = expand(template, 1);
        assert!(matches!(redact(&text), Cow::Borrowed(_)), "{}", redact(&text));
    }
}

#[test]
fn what_unpacks_too_far_is_masked() {
    let packed = data_encoding::BASE64_NOPAD.encode(&gzip(&vec![b' '; 4 << 20]));
    assert_eq!(redact(&format!("a {packed} b")), "a [redacted] b");
}

#[test]
fn a_token_is_masked_at_the_end_of_a_long_plain_path() {
    let start = format!("/etc/{}", "a/".repeat(200));
    let path = format!("{start}{}/end", expand("gh{{}}p_{{alnum:36}}", 1));
    assert_eq!(redact(&path), format!("{start}[redacted]/end"));
}
