"""A Sentence-BERT encoder on onnxruntime. It needs the `sbert` extra."""

import hashlib
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from tokenizers import Tokenizer, Truncation

from turnout.domain.errors import ConfigError
from turnout.semantics.encoder import Encoded, Floats
from turnout.semantics.ngrams import HashedNgrams
from turnout.semantics.shape import has_wide_characters

MAX_TOKENS = 64
_WEIGHT_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")


class SentenceEncoder:
    """A mean-pooled embedding beside the hashed n-grams, which cover languages that the model does not."""

    def __init__(self, source: str) -> None:
        """`source` is an absolute folder or a hub name. Raises `ConfigError` if it cannot be loaded."""
        self._ngrams = HashedNgrams()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            weights = _find(source, _WEIGHT_FILES)
            tokenizer = Tokenizer.from_file(_find(source, ("tokenizer.json",)))
            tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # these libraries' errors share no narrower base
            cause = str(error).strip().partition("\n")[0]
            raise ConfigError(f"semantics.encoder: cannot load {source}: {cause}") from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        with weights.open("rb") as file:
            self.name = f"sbert-{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"
        self._blank = np.zeros_like(self._embed("a"))
        # An English vocabulary turns both of these into the same unknown tokens.
        self._knows_chinese = self._tokenizer.encode("退款").ids != self._tokenizer.encode("瓶颈").ids

    def encode(self, text: str) -> Encoded:
        readable = self._knows_chinese or not has_wide_characters(text)
        return self._ngrams.encode(text)._replace(embedding=self._embed(text) if readable else self._blank)

    def _embed(self, text: str) -> Floats:
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: known[name] for name in self._inputs})[0]
        pooled: Floats = states.reshape(-1, states.shape[-1]).mean(axis=0, dtype=np.float32)
        return pooled / np.linalg.norm(pooled)


def _find(source: str, names: tuple[str, ...]) -> Path:
    """The first of the files that the folder or the hub's repository has."""
    for name in names:
        if Path(source).is_absolute():
            if (path := Path(source, name)).is_file():
                return path
            continue
        try:
            return Path(hf_hub_download(source, name))
        except EntryNotFoundError:
            continue
    raise FileNotFoundError(f"it has no {' or '.join(names[:2])}, or cannot be reached")
