//! Logins in the format of `~/.netrc`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// The `Authorization` header for a host, from its entry or else from the `default` one.
pub fn netrc_login(netrc: &str, host: &str) -> Option<String> {
    let mut words = words(netrc).into_iter();
    let (mut is_inside, mut login, mut password) = (false, None, None);
    while let Some(word) = words.next() {
        match word.as_str() {
            "machine" | "default" if is_inside => break,
            "machine" => is_inside = words.next()?.eq_ignore_ascii_case(host),
            "default" => is_inside = true,
            "login" => login = words.next().filter(|_| is_inside),
            "password" => password = words.next().filter(|_| is_inside),
            "account" => drop(words.next()),
            _ => {}
        }
    }
    let has_any = login.is_some() || password.is_some();
    let pair = format!("{}:{}", login.unwrap_or_default(), password.unwrap_or_default());
    has_any.then(|| format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

/// Leaves out comments, and macros, which end at an empty line.
fn words(netrc: &str) -> Vec<String> {
    let (mut words, mut is_macro) = (Vec::new(), false);
    for line in netrc.trim_start_matches('\u{feff}').lines().map(str::trim) {
        is_macro = (is_macro && !line.is_empty()) || line.starts_with("macdef ");
        let mut rest = if is_macro || line.starts_with('#') { "" } else { line }.chars();
        while let Some(first) = rest.find(|character| !character.is_whitespace()) {
            let mut word = String::new();
            if first == '"' {
                while let Some(next) = rest.next().filter(|next| *next != '"') {
                    word.extend(if next == '\\' { rest.next() } else { Some(next) });
                }
            } else {
                word.extend([first].into_iter().chain(rest.by_ref().take_while(|next| !next.is_whitespace())));
            }
            words.push(word);
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_gets_its_own_login_and_no_other() {
        let netrc = "\u{feff}# machine c login old\r\nmachine a\r\n  login one password machine \r\n\
            macdef init\r\nmachine c login macro\r\n\r\nmachine b login two password \"x \\\"y\"\r\nmachine e\r\n";
        let pair = |netrc: &str, host| {
            netrc_login(netrc, host).map(|text| String::from_utf8(BASE64_STANDARD.decode(&text[6..]).unwrap()).unwrap())
        };
        assert_eq!(pair(netrc, "A").unwrap(), "one:machine");
        assert_eq!(pair(netrc, "b").unwrap(), "two:x \"y");
        assert_eq!([pair(netrc, "c"), pair(netrc, "e")], [None, None]);
        let with_default = format!("{netrc}default login any password z");
        assert_eq!(["a", "c"].map(|host| pair(&with_default, host).unwrap()), ["one:machine", "any:z"]);
    }
}
