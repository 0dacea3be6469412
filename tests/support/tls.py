"""A certificate for a loopback server."""

import ssl
import subprocess

from tests.support.programs import require


def tls_context(certificate):
    """For a server. Writes its certificate, for the client to trust."""
    key, names = certificate.with_suffix(".key"), "subjectAltName=IP:127.0.0.1,DNS:service.invalid"
    options = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    command = [require("openssl"), *options.split(), "-addext", names]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context
