"""An OAuth server for client credentials. Its tokens are unsigned, as a test broker takes them."""

import json
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl


class TokenServer(HTTPServer):
    def __init__(self, client, secret):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.lifetime_s, self.is_down, self.issued = 3600, False, []
        self._client, self._login = client, b64encode(f"{client}:{secret}".encode()).decode()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, authorization, form):
        if self.is_down:
            return 503, {}
        if (authorization, form["grant_type"]) != (f"Basic {self._login}", "client_credentials"):
            return 401, {"error": "invalid_client"}
        expiry = time.time() + self.lifetime_s
        parts = {"alg": "none"}, {"sub": self._client, "scope": form["scope"], "exp": expiry}
        encoded = (urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
        self.issued.append(b".".join([*encoded, b""]).decode())
        return 200, {"access_token": self.issued[-1], "expires_in": self.lifetime_s}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        status, body = self.server.answer(self.headers["Authorization"], form)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
