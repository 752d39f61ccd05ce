"""Finding a model's files in a folder, in the hub's cache on this machine, or on the hub."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import huggingface_hub

from agent_bridge.protocol.errors import BridgeError

from . import choice

# The first that a model has is used. The quantized one is a quarter of the size.
_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_ID_CHARACTERS = 16
_LISTING_SECONDS = 120

_Fetch = Callable[[str], Path | None]


class ModelFiles(NamedTuple):
    network: Path
    tokenizer: Path
    uses_first_token: bool
    """The model's vector for a text is that of its first token. Otherwise it is the mean of all tokens'."""

    def id(self) -> str:
        """Return a digest of all that decides the vectors, since a name or a folder may come to hold another model."""
        digest = hashlib.sha256(bytes([self.uses_first_token]))
        for path in (self.network, self.tokenizer):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:_ID_CHARACTERS]


def find(source: str, on_download: Callable[[], object]) -> ModelFiles:
    """Return the files of a folder or of a model on the hub. The hub is asked only if this machine lacks them."""
    if Path(source).is_absolute():
        return _gather(source, partial(_in_folder, Path(source)))
    with suppress(BridgeError):
        return _gather(source, partial(_in_cache, source))
    on_download()
    try:
        # Through a mirror, a file that the model lacks cannot be told from a failure, so none is asked for.
        listing = huggingface_hub.model_info(source, timeout=_LISTING_SECONDS)
        offered = [file.rfilename for file in listing.siblings or ()]
        return _gather(source, partial(_downloaded, source, offered))
    except BridgeError:
        raise
    except Exception as error:
        cause = f"The embedding model {source} could not be downloaded ({type(error).__name__})."
        fix = f"Check its name and the network, or set {choice.VARIABLE} to a folder that holds it."
        raise BridgeError("model_unavailable", cause, fix) from error


def _gather(source: str, fetch: _Fetch) -> ModelFiles:
    # The network comes last, so that a cache which has it has the rest too, even after an interrupted download.
    tokenizer = _first(source, fetch, [_TOKENIZER])
    pooling = fetch(_POOLING)
    uses_first_token = bool(pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
    return ModelFiles(_first(source, fetch, _NETWORKS), tokenizer, uses_first_token)


def _first(source: str, fetch: _Fetch, names: Sequence[str]) -> Path:
    for name in names:
        if path := fetch(name):
            return path
    fix = f"Set {choice.VARIABLE} to a model with {_TOKENIZER} and onnx/model.onnx."
    raise BridgeError("model_unavailable", f"The embedding model {source} has no {Path(names[-1]).name}.", fix)


def _in_folder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _in_cache(model: str, name: str) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(model, name)
    return Path(found) if isinstance(found, str) else None


def _downloaded(model: str, offered: Sequence[str], name: str) -> Path | None:
    return Path(huggingface_hub.hf_hub_download(model, name)) if name in offered else None
