"""Turning a text into a vector. Only the embedding process imports this, since its libraries take 60 MB."""

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray
from tokenizers import Tokenizer

from .model_files import ModelFiles

# Small models were trained on no more than this, and time grows with its square.
_MOST_TOKENS = 256
STORED_FLOAT = np.dtype("<f2")


class Encoder:
    """Owns one loaded model. Any thread may call it."""

    def __init__(self, files: ModelFiles) -> None:
        self.model_id = files.id()
        self._uses_first_token = files.uses_first_token
        self._tokenizer = Tokenizer.from_file(str(files.tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        # One short text gains little from more threads, and they would spin on cores that the agents need.
        options.intra_op_num_threads = 1
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(files.network, options, providers=["CPUExecutionProvider"])
        self._input_names = [one.name for one in self._session.get_inputs()]

    def encode(self, text: str) -> NDArray[np.float32]:
        """Return a text's vector. There are no batches, in which a quantized model's texts affect each other."""
        tokens = self._tokenizer.encode(text)
        offered = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        inputs = {name: np.array([offered[name]], dtype=np.int64) for name in self._input_names}
        output = self._session.run(None, inputs)[0][0]
        # Some networks give a vector for each token, and others have pooled them already.
        by_token = np.atleast_2d(output)
        pooled = by_token[0] if self._uses_first_token else by_token.mean(axis=0)
        return np.asarray(pooled / (np.linalg.norm(pooled) or 1), dtype=np.float32)
