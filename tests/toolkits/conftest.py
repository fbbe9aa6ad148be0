import datetime
import ssl
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import toolcrib


@pytest.fixture
def use():
    """`call = use(toolkit)`, then `call(name, **arguments)`: through a registry whose approver agrees."""
    registries = []

    def use(toolkit):
        registries.append(registry := toolcrib.ToolRegistry(approver=lambda approval: True))
        registry.register_all(toolkit)
        return lambda name, /, **arguments: registry.execute(name, arguments)

    yield use
    for registry in registries:
        registry.close()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for localhost. Clients trust it once SSL_CERT_FILE names its `path`."""
    folder = tmp_path_factory.mktemp("tls")
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem, path, key_path = serialization.Encoding.PEM, folder / "certificate.pem", folder / "key.pem"
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    key_path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key_path)
    return SimpleNamespace(path=path, key_path=key_path, context=context)


@pytest.fixture
def trusted(certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.path))
