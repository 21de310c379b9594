"""Careless clients, and a proxy."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.processes import Server


def send_only(server: Server, path: str, body: dict | None = None, key: str = "") -> socket.socket:
    """Send a POST, or without a body a GET, and read nothing. Closing the socket hangs up."""
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{'POST' if content else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}"
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall(f"{head}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content)
    return connection


@contextmanager
def proxy(server: Server, prefix: str, *, strips: bool) -> Iterator[str]:
    """Serves `server` under `prefix`, and nothing outside it. Yields the proxy's origin."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self) -> None:
            reply = httpx.Response(404)
            if self.path.startswith(f"{prefix}/"):
                path = self.path.removeprefix(prefix) if strips else self.path
                content = self.rfile.read(int(self.headers.get("content-length", 0)))
                reply = server.http.request(self.command, path, content=content, headers=dict(self.headers))
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = forward

    with serving(Handler) as origin:
        yield origin


@contextmanager
def serving(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    """Yields the origin of a server on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as front:
        threading.Thread(target=front.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{front.server_port}"
        finally:
            front.shutdown()
