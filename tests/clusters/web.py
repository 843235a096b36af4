"""An https or http server on loopback, which can be told to fail."""

import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Web(ThreadingHTTPServer):
    def __init__(self, folder, scheme):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.address = folder / "served", f"{scheme}://127.0.0.1:{self.server_port}"
        self.folder.mkdir()
        self.faults = []
        """One for each of the next requests: a status, or "cut"."""
        self.sends_parts, self.more_headers = True, {}
        self.token = None
        self.authorization = None
        """With a token, a request must have it in its query, or else this header."""
        self.variables = {"SSL_CERT_FILE": str(folder / "certificate")}
        if scheme == "https":
            subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
            make = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", "key", "-out", "certificate"]
            subprocess.run([*make, *subject], cwd=folder, check=True, capture_output=True)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(folder / "certificate", folder / "key")
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def put(self, name, content):
        (self.folder / name).write_bytes(content)
        return f"{self.address}/{name}"

    def handle_error(self, *_):
        """Readers hang up when they have enough."""

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, unquote(urlsplit(self.path).path)[1:]
        query = urlsplit(self.path).query
        name += "".join(f"-{file}" for file in parse_qs(query).get("file", []))
        has_password = server.authorization and self.headers["Authorization"] == server.authorization
        if server.token and server.token not in query and not has_password:
            return self._answer(403, {})
        fault = server.faults.pop(0) if server.faults else None
        if name.startswith("moved/"):
            return self._answer(302, {"Location": self.path.removeprefix("/moved")})
        if isinstance(fault, int) or not (server.folder / name).is_file():
            return self._answer(fault or 404, {})
        body, status, headers = (server.folder / name).read_bytes(), 200, {}
        if server.sends_parts:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start, stop = int(first), min(int(last or len(body)) + 1, len(body))
            if start >= stop:
                return self._answer(416, {})
            body, status, headers = body[start:stop], 206, {"Content-Range": f"bytes {start}-{stop - 1}/{len(body)}"}
        self._answer(status, headers | {"Content-Length": len(body)} | server.more_headers)
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def _answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
