//! Debian's PostgreSQL, on a socket in a temporary folder.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Standard input closes however the tests end.
const JANITOR: &str = r#"read _; "$0" stop -D "$1/data" -m immediate; rm -rf "$1""#;

thread_local! {
    static HAS_BEEN_USED: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn has_been_used() -> bool {
    HAS_BEEN_USED.take()
}

pub struct Postgres {
    /// Holds the socket, `data` and `log`.
    pub folder: PathBuf,
    /// Of the superuser, `assent`.
    pub password: String,
    port: u16,
    databases: AtomicU32,
    janitor: Child,
}

impl Postgres {
    /// One server for all tests of this process that leave it running.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(|| Postgres::with("max_connections = 400"));
        &SHARED
    }

    /// A server for one test, with these further lines in `postgresql.conf`.
    pub fn with(settings: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("assent-pg-").tempdir_in("/tmp").unwrap().keep();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o711)).unwrap();
        let password = format!("pw{:016x}", getrandom::u64().unwrap());
        let mut janitor = as_owner("sh");
        janitor.args(["-c", JANITOR]).arg(program("pg_ctl")).arg(&folder).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let port = settings.lines().find_map(|line| line.strip_prefix("port = ")?.parse().ok()).unwrap_or(5432);
        let server = Self { folder, password, port, databases: AtomicU32::new(0), janitor };
        give_away(&server.folder);
        let mut initdb = as_owner(program("initdb"));
        initdb.args(["-U", "assent", "-A", "md5", "-E", "UTF8", "--locale=C", "--no-sync", "--pwfile"]);
        run(initdb.arg(server.write("password", &server.password)).arg(server.folder.join("data")));
        let socket = server.folder.display();
        let usual = format!("listen_addresses = ''\nunix_socket_directories = '{socket}'\nshared_buffers = 32MB");
        server.write("data/postgresql.conf", &format!("{usual}\npassword_encryption = md5\n{settings}\n"));
        server.start();
        server
    }

    /// The URL, with the password, of a new and empty database.
    pub fn database(&self) -> String {
        HAS_BEEN_USED.set(true);
        let name = format!("test{}", self.databases.fetch_add(1, Relaxed));
        Self::sql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(&name)
    }

    pub fn url(&self, database: &str) -> String {
        let socket = self.folder.display().to_string().replace('/', "%2F");
        format!("postgres://assent:{}@{socket}:{}/{database}", self.password, self.port)
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.folder.join(format!(".s.PGSQL.{}", self.port))
    }

    /// What `psql` prints, without headings.
    #[track_caller]
    pub fn sql(url: &str, statements: &str) -> String {
        Self::client("psql", &["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statements, url])
    }

    /// What one of PostgreSQL's programs prints.
    #[track_caller]
    pub fn client(name: &str, args: &[&str]) -> String {
        run(Command::new(program(name)).env_clear().args(args))
    }

    /// Writes a file in the folder that only the server can read.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        give_away(&path);
        path
    }

    pub fn start(&self) {
        run(self.control("start").arg("-l").arg(self.folder.join("log")));
    }

    /// Stops it without a shutdown, so that the next start recovers from the write-ahead log.
    pub fn crash(&self) {
        run(self.control("stop").args(["-m", "immediate"]));
    }

    fn control(&self, verb: &str) -> Command {
        let mut command = as_owner(program("pg_ctl"));
        command.args([verb, "-w", "-D"]).arg(self.folder.join("data"));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.janitor.wait().ok();
    }
}

/// Debian keeps the server's programs off the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    folders.max().unwrap_or_default().join(name)
}

fn as_owner(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir("/").env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn give_away(path: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().expect("PostgreSQL is not installed; scripts/test installs it");
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}
