"""Turns text into unit vectors with an ONNX sentence model. Needs `ropewalk[semantic]`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from zlib import crc32

from ropewalk import codec
from ropewalk.codec import storable
from ropewalk.errors import InputError

# The quantised weights are a quarter of the size, and quicker to load and to run.
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_MOST_TOKENS = 256


class Embedder:
    """The model in a folder."""

    def __init__(self, folder: str) -> None:
        paths = (os.path.join(folder, name) for name in _WEIGHTS)
        weights = next(filter(os.path.isfile, paths), None)
        if not weights or not os.path.isfile(os.path.join(folder, _TOKENIZER)):
            raise InputError(f"semantic.model needs model.onnx and {_TOKENIZER} in {folder}")
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime would report to its maker.
        with _explained(f"cannot load the model in {folder}"):
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer, Truncation

            onnxruntime.disable_telemetry_events()
            tokenizer = Tokenizer.from_file(os.path.join(folder, _TOKENIZER))
            tokenizer.truncation, tokenizer.padding = Truncation(max_length=_MOST_TOKENS), None
            self._tokenizer = tokenizer.compile()
            options = onnxruntime.SessionOptions()
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            self._inputs = [given.name for given in self._session.get_inputs()]
            self.fingerprint = _fingerprint(weights)
            self._by_first_token = _pools_by_first_token(folder)
            self("")  # A model of another kind fails here, and not in the middle of the work.

    def __call__(self, text: str) -> Any:
        """One text at a time, because a quantised model's result depends on its whole batch."""
        import numpy

        ids = numpy.array([self._tokenizer.encode(storable(text)).ids], "int64")
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        output = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        if output.ndim > 1:
            output = output[0] if self._by_first_token else output.mean(axis=0)
        return output / (numpy.linalg.norm(output) or 1)


def load(model: str, home: str, download: bool = False) -> Embedder:
    """`model` is a folder, absolute or under the store's, or else a name on Hugging Face."""
    folder = os.path.join(home, os.path.expanduser(model))
    if not os.path.isdir(folder):
        if os.path.isabs(model) or model.startswith((".", "~")):
            raise InputError(f"semantic.model: {folder} is not a folder")
        folder = _from_hub(model, download)
    return _loaded(folder)


_loaded = lru_cache(maxsize=1)(Embedder)


def _from_hub(name: str, download: bool) -> str:
    """The hub is asked only once, so that the model cannot change under its vectors."""
    with _explained(f"cannot get the model {name}"):
        import huggingface_hub as hub

        def cached(file: str) -> bool:
            return isinstance(hub.try_to_load_from_cache(name, file), str)

        if not (cached(_TOKENIZER) and any(map(cached, _WEIGHTS))):
            if not download:
                raise FileNotFoundError("it is not downloaded; run `ropewalk index`")
            files = hub.list_repo_files(name)
            weights = [file for file in _WEIGHTS if file in files]
            if not weights:
                raise FileNotFoundError("it has no model.onnx")
            for file in (weights[0], *[_POOLING] * (_POOLING in files), _TOKENIZER):
                hub.hf_hub_download(name, file)
        return os.path.dirname(str(hub.try_to_load_from_cache(name, _TOKENIZER)))


def _fingerprint(weights: str) -> int:
    """Tells one model's vectors from another's, whatever it is named and wherever it lies."""
    with open(weights, "rb") as file:
        file.seek(os.path.getsize(weights) * 3 // 4)
        return crc32(file.read(1 << 20))


def _pools_by_first_token(folder: str) -> bool:
    if not os.path.isfile(path := os.path.join(folder, _POOLING)):
        return False
    with open(path, "rb") as file:
        return bool(codec.loads(file.read()).get("pooling_mode_cls_token"))


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError("semantic.model needs: pip install 'ropewalk[semantic]'") from None
    except Exception as error:  # onnxruntime's and the hub's errors have no common base.
        raise InputError(f"{what}: {' '.join(str(error).split())[:300]}") from None
