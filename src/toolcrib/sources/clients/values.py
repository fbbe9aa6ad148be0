"""The text in an MCP client's file as our config spells it, with a variable in place of each credential."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Wider than what is masked in results: a wrong guess here costs one variable, not a garbled answer.
_SECRET_NAME = re.compile(
    r"token|secret|passw|credential|cookie|auth(?!or\b)|key$|(\b|_)(pat|pass|pwd|ak|sk|sig|signature)$|密[钥码]|令牌",
    re.I,
)
_SECRET_VALUE = re.compile(r"\b(Bearer|Basic) +(?P<secret>[^\s\"']+)")
_PASSWORD = re.compile(r"://[^/:\s]*:(?P<secret>[^/@\s]+(@[^/?@\s]*)*)@")
_USER = re.compile(r"://(?P<secret>[^/?:@\s]+)@")
_CONNECTION_STRING = re.compile(r"(?P<name>\w[\w ]*)=[^;]*(;[\w ]+=[^;]*)+;?")
_ASSIGNMENT = re.compile(r"(?P<name>[\w-]+)=(?P<secret>[^&\s]+)")
_HEADER = re.compile(r"^(--[\w-]+=)?(?P<name>[\w-]+): *(?!//)(?P<secret>\S.*)")
_JSON_FIELD = re.compile(r'"(?P<name>[\w-]+)"\s*:\s*"(?P<secret>(?:[^"\\]|\\.)+)"')
_URL = re.compile(r"(?P<origin>\w+://[^/?\s]+)(?P<rest>[^\s\"']*)")
_URL_PIECE = re.compile(r"(?<=[/=])(?P<secret>[\w%+~.-]{12,}=*)(?=[/?&#]|$)", re.ASCII)
# What a machine made up: a UUID, a long hexadecimal number, or a long run of both letters and digits.
_RANDOM = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-|(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{12}|(?=\d*[a-z])(?=[a-z]*\d)[a-z0-9]{20}",
    re.I,
)
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
_WITH_DEFAULT = re.compile(r"\$\{(\w+):-[^}]+\}")
_EDITOR_VARIABLE = re.compile(r"\$?\{env:(\w+)\}|\$\{input:([^}]+)\}")
_FILE = re.compile(r"\{file:([^}]+)\}")  # opencode puts the file's text there, which is mostly a key.


@dataclass(slots=True)
class Values:
    source: str
    workspace: Path
    variables: dict[str, str]
    """Gains each variable that the user must set, with the source that needs it."""

    def plain(self, value: Any) -> str:
        """With the editor's own variables replaced."""
        text = value if isinstance(value, str) else json.dumps(value)
        known = {"workspaceFolder": str(self.workspace), "workspaceFolderBasename": self.workspace.name}
        for name, meaning in (known | {"userHome": "${HOME}", "pathSeparator": os.sep, "/": os.sep}).items():
            text = text.replace(f"${{{name}}}", meaning)
        for variable in _VARIABLE.findall(text):
            if variable not in os.environ:  # Until it is set, the whole config is refused.
                self.reference(variable)
        text = _FILE.sub(lambda found: self.new_variable(Path(found[1]).stem), text)
        return _EDITOR_VARIABLE.sub(lambda found: self.reference(found[1] or _identifier(found[2])), text)

    def text(self, value: Any, name: str = "") -> str:
        """Without credentials, too. `name` is that of its variable, header or flag."""
        text = _SECRET_VALUE.sub(lambda found: self._hide(found, "token"), self.plain(value))
        if _is_secret(name, text) and "${" not in text and not _is_ordinary(text):
            return self.new_variable(name or "key")
        if (found := _CONNECTION_STRING.fullmatch(text)) and not _SECRET_NAME.search(found["name"]):
            # Field by field, or a password's variable would stand for all that follows it.
            fields = (field.partition("=") for field in text.split(";"))
            return ";".join(key + sign + self.text(value, key.strip()) for key, sign, value in fields)
        text = _PASSWORD.sub(lambda found: self._hide(found, "password", is_sure=True), text)
        text = _USER.sub(self._hide_random, text)
        for pattern in (_HEADER, _JSON_FIELD, _ASSIGNMENT):
            text = pattern.sub(self._hide_named, text)
        return _URL.sub(lambda url: url["origin"] + _URL_PIECE.sub(self._hide_random, url["rest"]), text)

    def secret(self, value: str, name: str) -> str:
        """For what is known to be one, however it looks."""
        text = self.plain(value)
        return text if _VARIABLE.fullmatch(text) else self.new_variable(name)

    def reference(self, variable: str) -> str:
        self.variables.setdefault(variable, self.source)
        return f"${{{variable}}}"

    def _hide_named(self, found: re.Match[str]) -> str:
        if _is_secret(found["name"], found["secret"]):
            return self._hide(found, found["name"])
        return _with_secret(found, _ASSIGNMENT.sub(self._hide_named, found["secret"]))  # --url=http://x?key=1

    def _hide_random(self, found: re.Match[str]) -> str:
        return self._hide(found, "key") if _RANDOM.search(found["secret"]) else found[0]

    def _hide(self, found: re.Match[str], name: str, *, is_sure: bool = False) -> str:
        if default := _WITH_DEFAULT.fullmatch(found["secret"]):
            return _with_secret(found, self.reference(default[1]))
        if "${" in found["secret"] or (not is_sure and _is_ordinary(found["secret"])):
            return found[0]
        return _with_secret(found, self.new_variable(name))

    def new_variable(self, name: str) -> str:
        # A name that already is a variable's stays, unless another server has it for another value.
        is_variable = re.fullmatch(r"[A-Z][A-Z0-9_]*", name) and name not in self.variables
        variable = name if is_variable else _identifier(f"{_identifier(self.source)}_{name}").upper()
        return self.reference(f"{variable}_{len(self.variables)}" if variable in self.variables else variable)


def _with_secret(found: re.Match[str], text: str) -> str:
    start, end = found.span("secret")
    return found.string[found.start() : start] + text + found.string[end : found.end()]


def _is_secret(name: str, text: str) -> bool:
    is_random = re.fullmatch(r"[\w-]{20,}=*", text, re.ASCII) and _RANDOM.search(text)
    return bool(text and (_SECRET_NAME.search(name) or is_random))


def _is_ordinary(text: str) -> bool:
    return (
        text.lower() in ("true", "false")
        or text.startswith(("--", "./", "~/"))
        or bool(re.fullmatch(r"\d{1,5}", text))
    )


def _identifier(text: str) -> str:
    name = re.sub(r"[\W_]+", "_", text, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"MCP_{name}"
