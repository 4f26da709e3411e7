"""An HTTP proxy in front of a test server, to count, delay, change or lose its requests."""

import http.client
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from harness.servers import HOST


@dataclass
class Request:
    method: str
    target: str
    # With names in lower case.
    headers: dict[str, str]
    body: bytes


@dataclass
class Response:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


Forward = Callable[[Request], Response]
# Gives the answer to a request, or None to reset the connection.
Intercept = Callable[[Request, Forward], Response | None]


@contextmanager
def proxy(endpoint: str, intercept: Intercept) -> Iterator[str]:
    """Gives the endpoint to use in place of `endpoint`."""
    upstream = urlsplit(endpoint)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            self.upstream = http.client.HTTPConnection(upstream.netloc, timeout=120)
            try:
                super().handle()
            except ConnectionError:
                pass  # A client that has what it needs may leave with requests under way.
            finally:
                self.upstream.close()

        def forward(self, request: Request) -> Response:
            self.upstream.request(
                request.method, request.target, request.body or None, request.headers
            )
            answer = self.upstream.getresponse()
            headers = {name.lower(): value for name, value in answer.getheaders()}
            return Response(answer.status, headers, answer.read())

        def relay(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            response = intercept(Request(self.command, self.path, headers, body), self.forward)
            if response is None:
                self.close_connection = True
                self.connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
                self.connection.close()
                return
            response.headers.pop("transfer-encoding", None)
            if self.command != "HEAD" or "content-length" not in response.headers:
                response.headers["content-length"] = str(len(response.body))
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(response.body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}{upstream.path}"
        finally:
            server.shutdown()
