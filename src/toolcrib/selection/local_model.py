"""An ONNX embedding model, from a folder or the Hugging Face hub."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.base.text import read_text

DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
# A definition says what it is for at the start, and attention's cost grows with the square of the length.
_MAX_TOKENS = 128
_REMEDIES = (
    "Set HF_ENDPOINT to a hub or mirror that has the model; or set embeddings to another ONNX model, to a "
    f"folder with model.onnx, tokenizer.json and any {_POOLING}, or to false, which ranks by words alone."
)


class LocalModel:
    batch_size = 16

    def __init__(self, source: str) -> None:
        with needs_extra("semantic"):
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Padding, Tokenizer, Truncation

        folder = Path(source).expanduser()
        if not folder.is_dir():
            folder = _download(source)
        graph = _graph(folder)
        if graph is None:
            raise ToolcribError(
                f"The embedding model {source!r} has no {' or '.join(_GRAPHS)}. "
                "Name a model that is published as ONNX, or a folder with such an export."
            )
        options = onnxruntime.SessionOptions()
        # Idle workers would otherwise spin, and take processor time from the application.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
            tokenizer.truncation, tokenizer.padding = Truncation(max_length=_MAX_TOKENS), Padding()
            self._tokenizer = tokenizer.compile()
            pooling = json.loads(read_text(folder / _POOLING)) if (folder / _POOLING).is_file() else {}
        except Exception as error:  # ONNX Runtime's errors have no other base.
            raise ToolcribError(f"Cannot load the embedding model {source!r}: {error}") from error
        self._first_token = bool(pooling.get("pooling_mode_cls_token"))
        file = graph.stat()
        self.identity = f"{graph.resolve()} {file.st_size} {file.st_mtime_ns} {self._first_token}"
        """Changes with the weights, so that cached vectors of other weights are not used."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        encodings = self._tokenizer.encode_batch(list(texts))
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        known = {
            "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(mask),
        }
        wanted = {entry.name for entry in self._session.get_inputs()}
        output = self._session.run(None, {name: known[name] for name in wanted & known.keys()})[0]
        if output.ndim == 3:  # A vector for each token. Lengths are normalised later, so a sum is a mean.
            output = output[:, 0] if self._first_token else (output * mask[:, :, None]).sum(axis=1)
        return np.asarray(output, np.float32)

    def legibility(self, text: str) -> float:
        """The share of the text's tokens that the model knows."""
        tokens = self._tokenizer.tokenize(text, add_special_tokens=False)
        return sum(token not in ("[UNK]", "<unk>") for token in tokens) / max(len(tokens), 1)


def _graph(folder: Path) -> Path | None:
    return next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)


def _download(name: str) -> Path:
    with needs_extra("semantic"):
        from huggingface_hub import snapshot_download

    files = ["tokenizer.json", _POOLING, *_GRAPHS, *(f"{graph}_data" for graph in _GRAPHS)]
    try:
        # A model that is here already is used without the network, and does not change under its user.
        with suppress(OSError):
            folder = Path(snapshot_download(name, allow_patterns=files, local_files_only=True))
            if _graph(folder):
                return folder
        folder = Path(snapshot_download(name, allow_patterns=files))
    except Exception as error:  # The hub's client passes on the errors of its own dependencies.
        raise ToolcribError(
            f"The embedding model {name!r} is not a folder, and could not be fetched from the hub: {error}"
            f"\n{_REMEDIES}"
        ) from error
    if not _graph(folder):
        raise ToolcribError(
            f"The hub sent no {' or '.join(_GRAPHS)} for the embedding model {name!r}: either it is not "
            f"published as ONNX, or a mirror leaves that file out.\n{_REMEDIES}"
        )
    return folder
