"""HTTPS GETs that are intercepted, judged, recorded and given a credential. nginx refuses any that lack it."""

import json
import secrets
import shlex
import statistics
from collections.abc import Iterator

from .harness import ASSENT, BUILT, PEERS, Command, Project, Row, one_core, project

PORT = 8443
NGINX = """daemon off; master_process off; pid {scratch}/nginx.pid; error_log /dev/null; events {{}}
http {{ access_log off; keepalive_requests 100000000;
  client_body_temp_path {scratch}; proxy_temp_path {scratch}; fastcgi_temp_path {scratch};
  uwsgi_temp_path {scratch}; scgi_temp_path {scratch};
  server {{ listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3;
    ssl_certificate {scratch}/server.pem; ssl_certificate_key {scratch}/server.key;
    if ($http_authorization != "Bearer {token}") {{ return 401; }}
    return 200 "{body}"; }} }}"""


def rows() -> Iterator[Row]:
    with project() as work:
        ways = set_up(work)

        def measure(way: str, connections: int, key: str) -> float:
            load = ["./load", "bench.test", str(PORT), str(connections), "2"]
            results = [json.loads(work.run([*ways[way], *load])) for _ in range(3)]
            return statistics.median(float(result[key]) for result in results)

        with work.serving(nginx(work), PORT):
            ours, theirs = (measure(way, 32, "per_second") for way in ("assent", "srt"))
        yield Row("HTTPS GET, credential injected, 32 connections", ours, "srt", theirs, "/s", at_least=3)
        with one_core(), work.serving(nginx(work), PORT):
            direct, ours, theirs = (measure(way, 1, "median_micros") for way in ("direct", "assent", "srt"))
        yield Row("Latency added to it, one connection", ours - direct, "srt", theirs - direct, "µs", at_most=0.5)


def nginx(work: Project) -> Command:
    return ["nginx", "-e", "/dev/null", "-c", work.scratch / "nginx.conf"]


def set_up(work: Project) -> dict[str, Command]:
    """What to put before the load generator, for each way of reaching the server."""
    scratch, token = work.scratch, secrets.token_hex(20)
    # Started by root, srt runs its command as another user.
    scratch.chmod(0o755)
    new = shlex.split("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2")
    authority, key = scratch / "ca.pem", scratch / "ca.key"
    work.run([*new, "-subj", "/CN=bench authority", "-keyout", key, "-out", authority])
    leaf = ["-addext", "subjectAltName=DNS:bench.test", "-addext", "basicConstraints=CA:FALSE"]
    files = ["-keyout", str(scratch / "server.key"), "-out", str(scratch / "server.pem")]
    work.run([*new, "-subj", "/CN=bench.test", *leaf, *files, "-CA", authority, "-CAkey", key])
    (scratch / "nginx.conf").write_text(NGINX.format(scratch=scratch, port=PORT, token=token, body="x" * 200))
    work.run(["cp", BUILT / "load", work.root])
    work.env |= {"TOKEN": token, "SSL_CERT_FILE": str(authority), "NODE_EXTRA_CA_CERTS": str(authority)}

    host = f"bench.test:{PORT}"
    work.trust(f'[autonomy_boundary]\nmay_network = ["{host}"]\nmay_use = ["bench"]\n')
    work.run([ASSENT, "credential", "add", "bench", "--host", host, "--from-env", "TOKEN", "--expose", "TOKEN"])
    settings = {
        "network": {"allowedDomains": ["bench.test", f"127.0.0.1:{PORT}"], "deniedDomains": [], "tlsTerminate": {}},
        "filesystem": {"denyRead": [], "allowWrite": [str(work.root)], "denyWrite": []},
        "credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["bench.test"]}]},
    }
    (scratch / "srt.json").write_text(json.dumps(settings))
    # srt starts its command without waiting for the relay to its proxy.
    (work.root / "later").write_text('sleep 1; exec "$@"\n')
    programs = PEERS / "node_modules/.bin"
    ways: dict[str, Command] = {
        "direct": [],
        "assent": [ASSENT, "run", "--"],
        "srt": [programs / "srt", "--settings", scratch / "srt.json", "sh", "later"],
    }
    return {name: [*work.with_hosts(), *way] for name, way in ways.items()}
