"""A git host on loopback: the real `git http-backend`."""

import multiprocessing
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Forge(BaseHTTPRequestHandler):
    """The path of a request is that of the repository."""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": "/",
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "a",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", ""),
            "GIT_PROTOCOL": self.headers.get("git-protocol", ""),
        }
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        done = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True, check=False)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + done.stdout)

    do_POST = do_GET


class Quiet(HTTPServer):
    def handle_error(self, request: object, client_address: object) -> None:
        """Its clients are killed all the time."""


@contextmanager
def forge() -> Iterator[str]:
    """Its address. It answers one request at a time, so whoever asks next sees the whole of an earlier push."""
    with Quiet(("127.0.0.1", 0), Forge) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()
            process.join()
