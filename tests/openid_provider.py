"""A real OpenID provider on loopback: npm's `oidc-provider`, which `.ci/upstreams` installs.

It demands PKCE, registers any client, and rotates refresh tokens. Its sign-in page has one field, `login`,
which takes any subject; left empty, it refuses. It consents for the person. Its scope for APIs is `tools`.
A token is opaque, to be checked with `introspect`, unless its resource begins with `urn:jwt:`.
"""

import base64
import hashlib
import secrets
import shutil
import subprocess
from pathlib import Path

import httpx2

from tests.support import ROOT, free_port, missing

PACKAGE = ROOT / ".cache/upstreams/node/node_modules/oidc-provider"
_REDIRECT = "http://127.0.0.1/never-opened"


class OpenIDProvider:
    def __init__(self):
        node = shutil.which(ROOT / ".cache/conformance/node") or shutil.which("node")
        if not node or not PACKAGE.exists():
            missing("oidc-provider (run .ci/upstreams)")
        port = free_port()
        self.issuer = f"http://127.0.0.1:{port}"
        command = [node, Path(__file__).with_suffix(".mjs"), PACKAGE, str(port)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert "ready\n" in self._process.stdout
        self._http = self._client()
        self._own = self.register(_REDIRECT)

    def stop(self):
        self._http.close()
        self._process.communicate()

    def register(self, *redirect_uris, **metadata):
        """A new client's `client_id` and `client_secret`."""
        grants = ["authorization_code", "refresh_token", "client_credentials"]
        metadata = {"redirect_uris": redirect_uris, "grant_types": grants, **metadata}
        client = self._http.post("/reg", json=metadata).raise_for_status().json()
        return {name: client[name] for name in ("client_id", "client_secret") if name in client}

    def person(self, subject, **claims):
        """Set their `roles`, `groups`, `org`, `oid`, `name`, `preferred_username` and `email`.

        With `thin=True` these are left out of ID tokens, and are found only in the user info.
        `in_access_token` replaces claims of their access tokens.
        """
        self._control(people={subject: claims})
        return subject

    def set_token_seconds(self, seconds):
        """The life of access tokens from now on."""
        self._control(token_seconds=seconds)

    def issue_jwts_for(self, resource):
        """Tokens for this resource are JWTs too."""
        self._control(jwt_resource=resource)

    def issue_by_default_for(self, resource):
        """The resource of a request that names none."""
        self._control(default_resource=resource)

    def advertise(self, **metadata):
        """Replace these entries of its metadata, and restore all others."""
        self._control(metadata=metadata)

    def revoke(self, subject):
        """End every grant of theirs, with its access and refresh tokens."""
        self._control(revoke=subject)

    def issued(self):
        """Each reply of the token endpoint so far, with its `grant_type` and `sub`."""
        return self._control()["issued"]

    def introspect(self, token):
        """`active`, and if so `sub`, `aud`, `client_id` and the rest."""
        return self._as_client("/token/introspection", token=token)

    def authorize(self, url, subject):
        """Sign in as `subject` at an authorization URL, with no browser. Gives the address sent back to."""
        with self._client() as http:
            while url.startswith(f"{self.issuer}/"):
                reply = http.get(url)
                if reply.status_code == 200:
                    reply = http.post(url, data={"login": subject})
                assert reply.is_redirect, reply.text
                url = str(reply.url.join(reply.headers["location"]))
        return url

    def tokens(self, subject, resource):
        """What an agent of theirs gets for `resource`: `access_token`, `refresh_token` and `id_token`."""
        verifier = secrets.token_urlsafe(32)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {
            "client_id": self._own["client_id"],
            "redirect_uri": _REDIRECT,
            "response_type": "code",
            "scope": "openid tools",
            "resource": resource,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
        }
        back = self.authorize(str(httpx2.URL(f"{self.issuer}/auth", params=query)), subject)
        code = httpx2.URL(back).params["code"]
        return self._as_client(
            "/token",
            grant_type="authorization_code",
            code=code,
            code_verifier=verifier,
            redirect_uri=_REDIRECT,
        )

    def _as_client(self, path, **form):
        return self._http.post(path, data=form, auth=tuple(self._own.values())).json()

    def _control(self, **changes):
        return self._http.post("/control", json=changes).raise_for_status().json()

    def _client(self):
        return httpx2.Client(base_url=self.issuer, timeout=30, trust_env=False, verify=False)
