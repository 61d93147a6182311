//! What only a database can do: restart, lose an answer, go back in time, and hold many projects.

use std::process::Command;
use std::thread;

use assent_ledger::DamageKind::*;
use assent_ledger::{Database, Error, Ledger, Location, Pins, Secret, Wake};
use assent_testing::{Postgres, Relay, Scratch, connect};

use crate::support::*;

fn shared(size: u64) -> (Scratch, String) {
    let url = Postgres::shared().database();
    let place = Scratch::at(Some(url.clone()));
    fill(&place, size);
    (place, url)
}

#[test]
fn each_kind_of_damage_is_named_and_located() {
    let edit = r#"records = convert_to(replace(convert_from(records, 'UTF8'), ':45,', ':54,'), 'UTF8')"#;
    let plant =
        "INSERT INTO assent_chunks SELECT project, 45, count, peaks, tree_tag, seal, records FROM assent_chunks";
    let (place, url) = shared(100);
    Postgres::sql(&url, "CREATE TABLE kept AS TABLE assent_chunks");
    for (sql, kind, index) in [
        (format!("UPDATE assent_chunks SET {edit}"), Altered, 45),
        ("DELETE FROM assent_chunks WHERE first = 40".into(), Deleted, 40),
        ("DELETE FROM assent_chunks WHERE first >= 40".into(), Truncated, 40),
        ("UPDATE assent_chunks SET tree_tag = seal WHERE first = 40".into(), Altered, 40),
        ("UPDATE assent_chunks SET count = -1 WHERE first = 40".into(), Unreadable, 40),
        ("UPDATE assent_chunks SET seal = '' WHERE first = 40".into(), Unreadable, 40),
        (format!("{plant} WHERE first = 0"), Altered, 45),
    ] {
        Postgres::sql(&url, &format!("DELETE FROM assent_chunks; INSERT INTO assent_chunks TABLE kept; {sql}"));
        let damage = verify(&place).damage.unwrap_or_else(|| panic!("missed: {sql}"));
        assert_eq!(damage.kind, kind, "{sql}");
        assert_locates(&damage, index);
    }
}

#[test]
fn the_database_alone_gives_no_key_and_a_newer_one_is_refused() {
    let (place, url) = shared(3);
    let dump = Postgres::client("pg_dump", &[&url]);
    let salt = Ledger::open(&place).unwrap().salt().unwrap();
    assert!(!dump.contains(&hex::encode("assent-key")) && !dump.contains(&hex::encode(salt)));
    let with = |secret| Database::new(&url, secret, &|_| None).unwrap().projects();
    let missing = place.path().join("secret");
    assert!(matches!(with(Secret::File(missing.clone())), Err(Error::Secret { .. })) && !missing.exists());
    assert!(matches!(with(Secret::Variable { name: "V".into(), value: "x".repeat(40) }), Err(Error::Secret { .. })));
    std::fs::write(&missing, format!("\u{feff}{} \r\n", assent_testing::SECRET)).unwrap();
    assert_eq!(with(Secret::File(missing)).unwrap(), ["p"]);

    Postgres::sql(&url, "UPDATE assent_projects SET name = 'q'");
    assert_eq!(refusal(Ledger::open(Location::in_database(connect(&url), "q", place.path()).unwrap())), Unreadable);
    Postgres::sql(&url, "UPDATE assent_format SET version = 2");
    assert!(matches!(connect(&url).projects(), Err(Error::NewerFormat { found: 2, .. })));
}

#[test]
fn a_commit_whose_answer_was_lost_is_recognised() {
    let relay = Relay::to(Postgres::shared());
    let place = Scratch::at(Some(relay.url.clone()));
    let mut ledger = Ledger::open(&place).unwrap();
    extend(&mut ledger, 0..3);
    for is_delivered in [true, false] {
        let size = ledger.size().unwrap();
        relay.break_at("in doubt", is_delivered);
        let mut append = ledger.begin().unwrap();
        append.push(b"in doubt").unwrap();
        assert!(matches!(append.commit(), Err(Error::ConnectionLost(_))));
        commit(&mut Ledger::open(&place).unwrap(), ["another's"]);
        assert_eq!(ledger.begin().unwrap().found_failed_commit(), is_delivered);
        assert!(!ledger.begin().unwrap().found_failed_commit());
        assert_eq!(ledger.size().unwrap(), size + 1 + u64::from(is_delivered));
    }
}

#[test]
fn commits_outlast_a_crash_whatever_the_default_and_connections_come_back() {
    let server = Postgres::with("synchronous_commit = off\nwal_writer_delay = 10s");
    let place = Scratch::at(Some(server.database()));
    let (mut ledger, reader) = (Ledger::open(&place).unwrap(), Ledger::open(&place).unwrap());
    let mut watch = reader.watch().unwrap();
    extend(&mut ledger, 0..50);
    server.crash();
    let message = ledger.begin().err().unwrap().to_string();
    assert!(message.contains("cannot connect") && !message.contains(&server.password), "{message}");
    server.start();
    assert_eq!(reader.size().unwrap(), 50);
    watch.wait(Default::default()).unwrap();
    let is_heard = (0..600).any(|_| {
        commit(&mut ledger, ["after"]);
        watch.wait(std::time::Duration::from_millis(100)).unwrap() == Wake::Grown
    });
    assert!(is_heard && verify(&place).is_intact());
}

#[test]
fn a_frozen_writer_loses_the_lock_and_then_writes_nothing() {
    let (place, _) = shared(1);
    let mut frozen = Ledger::open(&place).unwrap();
    let mut append = frozen.begin().unwrap();
    append.push(b"late").unwrap();
    commit(&mut Ledger::open(&place).unwrap(), ["in time"]);
    assert!(append.commit().is_err());
    assert!(!frozen.begin().unwrap().found_failed_commit());
    assert_eq!(read(&frozen, 1..), [b"in time"]);
}

#[test]
fn three_replicas_of_fifty_projects_fit_in_fifty_connections() {
    let server = Postgres::with("max_connections = 50");
    let (url, folder) = (server.database(), tempfile::tempdir().unwrap());
    let replicas = [(); 3].map(|()| connect(&url));
    let place =
        |database: &Database, number| Location::in_database(database.clone(), &format!("p{number}"), folder.path());
    let place = |database, number| place(database, number).unwrap();
    thread::scope(|scope| {
        for (database, number) in replicas.iter().flat_map(|database| (0..50).map(move |number| (database, number))) {
            scope.spawn(move || {
                let mut ledger = Ledger::open(place(database, number)).unwrap();
                let _watch = ledger.watch().unwrap();
                (0..3).for_each(|_| commit(&mut ledger, ["a"]));
                ledger.checkpoint().unwrap();
            });
        }
    });
    assert_eq!(replicas[0].projects().unwrap().len(), 50);
    for report in (0..50).map(|number| verify(place(&replicas[0], number))) {
        assert_eq!((report.damage, report.size), (None, 9));
    }
}

#[test]
fn it_can_be_used_from_inside_a_runtime() {
    let (place, _) = shared(40);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let ledger = Ledger::open(&place).unwrap();
    assert_eq!(runtime.block_on(async { (0..300).map(|_| ledger.size().unwrap()).sum::<u64>() }), 300 * 40);
}

#[test]
fn after_an_older_dump_is_loaded_no_key_signs_two_histories() {
    let (place, url) = shared(20);
    let dump = place.path().join("dump").display().to_string();
    Postgres::client("pg_dump", &["-Fc", "-f", &dump, &url]);
    let mut ledger = Ledger::open(&place).unwrap();
    let (old_key, early) = (ledger.verifier_key(), ledger.checkpoint().unwrap());
    extend(&mut ledger, 20..30);
    let published = ledger.checkpoint().unwrap();
    let load = || Postgres::client("pg_restore", &["--clean", "-d", &url, &dump]);

    // The machine that signed remembers.
    load();
    assert!(ledger.begin().is_err());
    let mut ledger = Ledger::open(&place).unwrap();
    assert!(matches!((ledger.begin().err(), ledger.checkpoint()), (Some(Error::Rewound(_)), Err(Error::Rewound(_)))));
    assert_eq!(verify(&place).damage.unwrap().kind, Truncated);
    assert_eq!(ledger.accept_loss().unwrap().size(), 20);
    commit(&mut ledger, ["other"; 10]);
    assert!(ledger.checkpoint().unwrap().check(&old_key).is_err());

    // A new one cannot know, and retires the key before it writes.
    load();
    let new_machine = Scratch::at(Some(url.clone()));
    let mut ledger = Ledger::open(&new_machine).unwrap();
    commit(&mut ledger, ["other"; 10]);
    assert!(ledger.checkpoint().unwrap().check(&old_key).is_err());
    let verdict = |pinned| ledger.verify(&Pins { key: Some(old_key.clone().into()), checkpoints: vec![pinned] });
    assert!(verdict(early).unwrap().is_intact() && !verdict(published).unwrap().is_intact());
}

#[test]
fn tls_checks_what_the_mode_says() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Postgres::with(&format!("listen_addresses = '127.0.0.1'\nport = {port}"));
    let folder = tempfile::tempdir().unwrap();
    let script = "
        new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        for name in root other; do $new -subj /CN=$name -keyout $name.key -out $name.crt; done
        $new -subj /CN=db -CA root.crt -CAkey root.key -keyout server.key -out server.crt \
            -addext subjectAltName=DNS:db.example.com -addext basicConstraints=CA:FALSE";
    let made = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    let attempt = |host: &str, options: &str| {
        let options = options.replace("cert=", &format!("cert={}/", folder.path().display()));
        let url = format!("postgres://a:s%40fe@{host}:{port}/postgres?hostaddr=127.0.0.1&{options}");
        connect(&url).projects().map_err(|error| error.to_string())
    };
    let role = "SET password_encryption = 'scram-sha-256'; CREATE ROLE a SUPERUSER LOGIN PASSWORD 's@fe'";
    Postgres::sql(&server.url("postgres"), role);
    assert!(attempt("h", "sslmode=require").unwrap_err().contains("does not support TLS"));
    server.crash();
    for name in ["server.key", "server.crt"] {
        server.write(&format!("data/{name}"), &std::fs::read_to_string(folder.path().join(name)).unwrap());
    }
    server.write("data/postgresql.auto.conf", "ssl = on");
    server.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256");
    server.start();
    for (host, options, is_accepted) in [
        ("h", "", true),
        ("h", "sslmode=disable", false),
        ("h", "sslmode=require&channel_binding=require", true),
        ("h", "sslmode=require&sslrootcert=other.crt", false),
        ("h", "sslmode=verify-ca&sslrootcert=root.crt", true),
        ("h", "sslmode=verify-full&sslrootcert=root.crt", false),
        ("db.example.com", "sslmode=verify-full&sslrootcert=root.crt", true),
        ("db.example.com", "sslmode=verify-full&sslrootcert=server.crt", true),
        ("db.example.com", "sslmode=verify-full", false),
    ] {
        let outcome = attempt(host, options);
        assert_eq!(outcome.is_ok(), is_accepted, "{host} {options}: {outcome:?}");
    }
}
