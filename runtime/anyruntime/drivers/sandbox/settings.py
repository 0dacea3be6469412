"""What programs in the sandbox need so that they trust its proxy, and find each other."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from anyruntime.drivers.sandbox.mounts import Mount, Mounts

OWN_FOLDER = Path("/run/anyconsole")
"""Where the sandbox has the files that we give it."""

AUTHORITIES = OWN_FOLDER / "authorities.pem"

_SYSTEM_BUNDLES = (
    *("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"),
    *("/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"),
)
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("AWS_CA_BUNDLE", "HTTPLIB2_CA_CERTS", "CARGO_HTTP_CAINFO", "NIX_SSL_CERT_FILE"),
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)
_EXTRA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def trust(mounts: Mounts, ca_pem: bytes, prefixes: Iterable[Path], search: str) -> dict[str, str]:
    """Add the proxy's authority to each trust store, and give the variables that name them.

    The usual authorities stay, for a lent connection whose TLS is the server's own. `prefixes` are
    folders that may have a Python, whose certifi has a store of its own. `search` is PATH.
    """
    users = {os.environ.get(name, "") for name in (*_BUNDLE_VARIABLES, *_EXTRA_VARIABLES)}
    systems = {os.path.realpath(path) for path in _SYSTEM_BUNDLES if os.path.isfile(path)}
    extra = ca_pem + _certificates_in(users - systems)
    bundle = extra + _certificates_in(sorted(systems)[:1])
    variables = dict.fromkeys(_BUNDLE_VARIABLES, give(mounts, AUTHORITIES.name, bundle))
    variables |= dict.fromkeys(_EXTRA_VARIABLES, give(mounts, "proxy.pem", extra))
    certifis = (
        os.path.realpath(path)
        for prefix in prefixes
        for path in prefix.glob("lib/p*3*/*-packages/certifi/cacert.pem")
    )
    for path in filter(os.path.isfile, {*systems, *certifis}):
        mounts.cover(Path(path), Mount("content", bundle))
    variables |= _launchers(mounts, variables, search)
    if shutil.which("java") or "JAVA_HOME" in os.environ:
        store = give(mounts, "java.p12", _java_store(extra))
        options = os.environ.get("JAVA_TOOL_OPTIONS", "")
        variables["JAVA_TOOL_OPTIONS"] = f"{options} -Djavax.net.ssl.trustStore={store}".strip()
    return variables


def _launchers(mounts: Mounts, variables: Mapping[str, str], search: str) -> dict[str, str]:
    """Put scripts first on PATH that set `variables` again, and start `node` or `uvx`.

    An MCP client starts its servers with little more than PATH, and these two read no other store.
    """
    found = {name: path for name in ("node", "uvx") if (path := shutil.which(name))}
    exports = " ".join(f'{name}="${{{name}:-{value}}}"' for name, value in variables.items())
    for name, path in found.items():
        script = f'#!/bin/sh\nexport {exports}\nexec {shlex.quote(path)} "$@"\n'
        mounts.by_path[OWN_FOLDER / "bin" / name] = Mount("program", os.fsencode(script))
    return {"PATH": f"{OWN_FOLDER}/bin:{search}"} if found else {}


def give(mounts: Mounts, name: str, content: bytes) -> str:
    """Put a file among our own in the sandbox, and give its path there."""
    mounts.by_path[OWN_FOLDER / name] = Mount("content", content)
    return str(OWN_FOLDER / name)


def _certificates_in(paths: Iterable[str]) -> bytes:
    found = []
    for path in filter(os.path.isfile, paths):
        with suppress(OSError):
            found += _CERTIFICATE.findall(Path(path).read_bytes())
    return b"".join(each + b"\n" for each in found)


def _java_store(pem: bytes) -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

    certificates = []
    for number, each in enumerate(_CERTIFICATE.findall(pem)):
        with suppress(ValueError):
            certificate = x509.load_pem_x509_certificate(each)
            certificates.append(pkcs12.PKCS12Certificate(certificate, b"%d" % number))
    return pkcs12.serialize_java_truststore(certificates, NoEncryption())


def keep_path_at_login(mounts: Mounts) -> None:
    """Have a login shell keep its PATH, which the profile in the user's home would have set."""
    with suppress(OSError):
        path = Path(os.path.realpath("/etc/profile"))
        script = b"given_path=$PATH\n%s\nPATH=$given_path\nunset given_path\n" % path.read_bytes()
        mounts.cover(path, Mount("content", script))
