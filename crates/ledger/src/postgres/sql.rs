//! All that is sent to PostgreSQL.

/// For each connection.
///
/// A commit is durable whatever the server's default is. A client that freezes or vanishes loses its locks. Every
/// query has one good plan, which must not depend on how small the table was when it was prepared.
pub const SESSION: &str = "
    SELECT set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s';
    SET tcp_user_timeout = '15s';
    SET lock_timeout = '30s';
    SET statement_timeout = '35s';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off";

pub const BEGIN: &str = "BEGIN";
pub const COMMIT: &str = "COMMIT";
pub const ROLL_BACK: &str = "ROLLBACK";
/// Waiters are served in order. What the holder committed is visible from the next statement on.
pub const LOCK: &str = "SELECT pg_advisory_xact_lock($1)";

pub const HAS_TABLES: &str = "SELECT to_regclass('assent_format') IS NOT NULL";
/// `stamp` is the transaction that wrote the row. Loading a dump keeps it, and gives the row another `xmin`.
pub const CREATE_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS assent_format (version integer PRIMARY KEY, secret_check bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS assent_projects (
        id bigint PRIMARY KEY, name text NOT NULL UNIQUE, key bytea NOT NULL, salt bytea NOT NULL,
        checkpoint text NOT NULL, seal text, stamp text NOT NULL
    );
    CREATE TABLE IF NOT EXISTS assent_chunks (
        project bigint NOT NULL, first bigint NOT NULL, count bigint NOT NULL, peaks bytea NOT NULL,
        tree_tag bytea NOT NULL, seal bytea NOT NULL, records bytea NOT NULL, PRIMARY KEY (project, first)
    );
    CREATE TABLE IF NOT EXISTS assent_snapshots (project bigint PRIMARY KEY, state bytea NOT NULL)";
pub const SET_FORMAT: &str =
    "INSERT INTO assent_format SELECT $1::integer, $2::bytea WHERE NOT EXISTS (SELECT FROM assent_format)";
pub const FORMAT: &str = "SELECT version, secret_check FROM assent_format ORDER BY version DESC LIMIT 1";

pub const NAMES: &str = "SELECT name FROM assent_projects WHERE seal IS NULL ORDER BY name COLLATE \"C\"";
pub const KEY_BY_NAME: &str = "SELECT key FROM assent_projects WHERE name = $1";
pub const NAME_BY_ID: &str = "SELECT name FROM assent_projects WHERE id = $1";
pub const CREATE_PROJECT: &str = "
    INSERT INTO assent_projects VALUES ($1, $2, $3, $4, $5, $6, (txid_current() % 4294967296)::text)
    ON CONFLICT DO NOTHING";
pub const PROJECT: &str = "SELECT seal, xmin::text <> stamp, key, checkpoint, salt FROM assent_projects WHERE id = $1";
pub const STANDING: &str = "SELECT seal, xmin::text <> stamp FROM assent_projects WHERE id = $1";
pub const SET_SIGNED: &str = "
    UPDATE assent_projects
    SET checkpoint = coalesce($2, checkpoint), key = coalesce($3, key), stamp = (txid_current() % 4294967296)::text
    WHERE id = $1";
pub const SET_SEAL: &str = "
    UPDATE assent_projects
    SET seal = $2, stamp = CASE stamp WHEN xmin::text THEN (txid_current() % 4294967296)::text ELSE '' END
    WHERE id = $1";

pub const HEADER_AT: &str = "
    SELECT first, count, peaks, tree_tag FROM assent_chunks
    WHERE project = $1 AND first <= $2 ORDER BY first DESC LIMIT 1";

/// At most 256 rows, and no further one after 256 KiB. Measuring a value does not read it.
macro_rules! page {
    ($order:literal) => {
        concat!(
            "SELECT first, count, peaks, tree_tag, seal, records FROM (
                SELECT *, sum(octet_length(records)) OVER (ORDER BY first ",
            $order,
            " ROWS UNBOUNDED PRECEDING) AS bytes
                FROM assent_chunks WHERE project = $1 AND first >= $2 AND first < $3 ORDER BY first ",
            $order,
            " LIMIT 256
            ) page WHERE bytes - octet_length(records) < 262144 ORDER BY first ",
            $order
        )
    };
}
pub const PAGE_FORWARD: &str = page!("ASC");
pub const PAGE_BACKWARD: &str = page!("DESC");

pub const INSERT_CHUNKS: &str = "
    INSERT INTO assent_chunks
    SELECT $1::bigint, * FROM unnest($2::bigint[], $3::bigint[], $4::bytea[], $5::bytea[], $6::bytea[], $7::bytea[])";

pub const SNAPSHOT: &str = "SELECT state FROM assent_snapshots WHERE project = $1";
pub const SAVE_SNAPSHOT: &str =
    "INSERT INTO assent_snapshots VALUES ($1, $2) ON CONFLICT (project) DO UPDATE SET state = excluded.state";

pub const LISTEN: &str = "LISTEN assent";
/// Sent after the commit: within it, PostgreSQL would make all projects wait for each other's syncs.
pub const NOTIFY: &str = "SELECT pg_notify('assent', $1)";
