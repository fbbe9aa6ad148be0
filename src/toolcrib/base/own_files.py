"""The files that this process's registries are made from or keep. No toolkit reaches them.

The list is the process's, because a toolkit is made apart from any registry. It only ever grows.
"""

import os
from os import PathLike

_CREDENTIALS = """
    .git-credentials .env .env[._-]* *.env .envrc .dev.vars secrets.json secrets.toml secrets.y*ml
    .ssh id_rsa* id_dsa* id_ecdsa* id_ed25519* .gnupg *.pem *.key *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    .netrc _netrc .npmrc .yarnrc.yml .pypirc .pgpass .my.cnf .htpasswd .vault-token .*_history
    .aws .azure gcloud .kube kubeconfig .docker .dockercfg .s3cfg .boto *.tfstate *.tfstate.backup *.tfvars
    credentials.json .credentials.json *_credentials.json client_secret*.json service[-_]account*.json
    token.json .pg_service.conf *toolcrib.keys*"""
CREDENTIAL_FILES = _CREDENTIALS.split()
"""Patterns for the usual names of files and folders that hold credentials."""

_own: set[str] = set()
"""Real paths in folded case, since some file systems ignore it."""
_stems: set[str] = set()


def protect(path: str | PathLike[str], *, with_companions: bool = False) -> None:
    """A file or a folder. Companions add a dash and more to its name, as a SQLite file's log does."""
    _own.add(real := os.path.realpath(path).casefold())
    if with_companions:
        _stems.add(f"{real}-")


def is_own(real_path: str) -> bool:
    folded = real_path.casefold()
    return folded in _own or folded.startswith(tuple(_stems))
