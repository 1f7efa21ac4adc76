"""A company's network on loopback: a private CA, HTTP proxies, and model servers behind TLS.

As a program, it serves on fixed ports, for a real client in a network namespace of its own.
"""

import http.client
import json
import ssl
import sys
import threading
from base64 import b64decode
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOSTS = ("api.anthropic.com", "api.openai.com", "chatgpt.com", "llm.corp.test", "localhost")
PASSPHRASE = "dummy"
PORTS = {"direct": 443, "plain": 80, "a": 3128, "b": 3129}


def make_certificates(folder):
    """Write ca.pem, and server and client (.pem, .key). Like many, this CA names no key usage."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server", "client")}
    names = [*map(x509.DNSName, HOSTS), x509.IPAddress(ip_address("127.0.0.1"))]
    for name, key in keys.items():
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=ca"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.BasicConstraints(name == "ca", None), critical=True)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .sign(keys["ca"], hashes.SHA256())
        )
        pem, lock = serialization.Encoding.PEM, serialization.NoEncryption()
        if name == "client":
            lock = serialization.BestAvailableEncryption(PASSPHRASE.encode())
        Path(folder, f"{name}.pem").write_bytes(certificate.public_bytes(pem))
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock)
        Path(folder, f"{name}.key").write_bytes(private)
    return Path(folder)


class Gateway(ThreadingHTTPServer):
    """An HTTP proxy that inspects TLS, or a server. Whatever the host, `backend` answers.

    `record` gets each request's method, URL, proxy login and client certificate.
    """

    def __init__(self, backend, certificates, record, port=0, tls=False, answers=None):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http{'s' * tls}://127.0.0.1:{self.server_port}"
        self.backend, self.record, self.tls = urlsplit(backend).netloc, record, tls
        self.answers = answers or {}  # By path, in the backend's place.
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
        self.context.load_verify_locations(certificates / "ca.pem")
        self.context.verify_mode = ssl.CERT_OPTIONAL
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    login, certified, scheme = "", False, "http"

    def handle(self):
        with suppress(OSError):
            if self.server.tls:
                self.start_tls()
            super().handle()
        self.request.close()

    def start_tls(self):
        self.request = self.server.context.wrap_socket(self.request, server_side=True)
        self.scheme, self.certified = "https", bool(self.request.getpeercert())
        self.setup()

    def read_login(self):
        if header := self.headers.get("proxy-authorization"):
            self.login = b64decode(header.split()[-1]).decode()

    def do_CONNECT(self):
        self.read_login()
        self.send_response(200)
        self.end_headers()
        self.close_connection = False
        self.start_tls()

    def serve(self):
        self.read_login()
        target = urlsplit(self.path)
        url = f"{self.scheme}://{self.headers['host']}{target.path}"
        self.server.record(
            {"method": self.command, "url": url, "login": self.login, "certified": self.certified}
        )
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, kind = 200, "application/json"
        if target.path in self.server.answers:
            body = json.dumps(self.server.answers[target.path]).encode()
        else:
            with closing(http.client.HTTPConnection(self.server.backend)) as backend:
                backend.request(self.command, target.path, body, dict(self.headers))
                reply = backend.getresponse()
                status, kind, body = reply.status, reply.getheader("content-type"), reply.read()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", len(body))
        self.send_header("request-id", "req_dummy")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_POST = serve

    def log_message(self, *_):
        pass


def serve(backend, certificates, log, answers):
    """Serve each of PORTS. The log gets a line of JSON a request, which names the way it came."""
    for name, port in PORTS.items():

        def record(request, name=name):
            with open(log, "a") as file:
                file.write(json.dumps({"via": name} | request) + "\n")

        Gateway(backend, Path(certificates), record, port, name == "direct", answers)


if __name__ == "__main__":
    serve(*sys.argv[1:4], json.loads(sys.argv[4]))
    threading.Event().wait()
