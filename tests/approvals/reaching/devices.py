"""A passkey in software, which signs as a device and a browser would."""

import json
import secrets
from hashlib import sha256

import cbor2
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from webauthn.helpers import bytes_to_base64url as encoded

URL = "https://tools.example.com"


class Passkey:
    def __init__(self):
        self.key, self.id = Ed25519PrivateKey.generate(), secrets.token_bytes(16)

    def create(self, options, *, verified=True):
        public = cbor2.dumps({1: 1, 3: -8, -1: 6, -2: self.key.public_key().public_bytes_raw()})
        data = _data(options["rp"]["id"], verified, 0, 0x40) + bytes(16) + b"\0\x10" + self.id + public
        attestation = cbor2.dumps({"fmt": "none", "attStmt": {}, "authData": data})
        return self._response(clientDataJSON=_client("create", options, URL), attestationObject=attestation)

    def get(self, options, *, verified=True, origin=URL, count=0):
        data, client = _data(options["rpId"], verified, count), _client("get", options, origin)
        signature = self.key.sign(data + sha256(client).digest())
        return self._response(clientDataJSON=client, authenticatorData=data, signature=signature)

    def _response(self, **parts):
        response = {name: encoded(value) for name, value in parts.items()}
        id = encoded(self.id)
        return json.dumps({"id": id, "rawId": id, "type": "public-key", "response": response})


def _data(site, verified, count, flags=0):
    return sha256(site.encode()).digest() + bytes([flags | (5 if verified else 1)]) + count.to_bytes(4)


def _client(ceremony, options, origin):
    client = {"type": f"webauthn.{ceremony}", "challenge": options["challenge"], "origin": origin}
    return json.dumps(client).encode()
