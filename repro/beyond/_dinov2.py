"""The class token of DINOv2 (Oquab et al., 2024), a vision transformer, from published weights."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro import data
from repro._core import files, precision, progress
from repro.errors import DataError, InputError

NAME = "facebook/dinov2-small"
_FILES = "config.json", "model.safetensors"
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours
_BATCH, _IMAGES_PER_FILE = 20, 500
Weights = dict[str, Array]


def _bicubic(size: int, new: int) -> np.ndarray:
    """The matrix (new, size) of PyTorch's resizing. JAX's has another cubic, and other edges."""
    centres = (np.arange(new) + 0.5) * size / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    r, a = abs(taps - centres[:, None]), -0.75
    shares = np.where(r <= 1, (a + 2) * r**3 - (a + 3) * r**2 + 1, a * (r - 1) * (r - 2) ** 2)
    return np.einsum("nt,nts->ns", shares, np.eye(size)[taps.clip(0, size - 1)]).astype("float32")


def _resized(images: Array, new: int) -> Array:
    matrix = _bicubic(images.shape[1], new)
    return jnp.einsum("ih,jw,nhwc->nijc", matrix, matrix, images)


def _dense(weights: Weights, name: str, x: Array) -> Array:
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def _normed(weights: Weights, name: str, x: Array) -> Array:
    standard = jax.nn.standardize(x, epsilon=1e-6, variance=x.var(-1, keepdims=True))
    return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _tokens(weights: Weights, images: Array, pixels: int) -> Array:
    filters = weights["embeddings.patch_embeddings.projection.weight"]
    (width, _, patch, _), places = filters.shape, weights["embeddings.position_embeddings"][0]
    side, trained = pixels // patch, round((len(places) - 1) ** 0.5)
    x = (_resized(images / 255, pixels) - jnp.array(_MEAN)) / jnp.array(_STD)
    x = jnp.einsum("nipjqc,ocpq->nijo", x.reshape(-1, side, patch, side, patch, 3), filters)
    x += weights["embeddings.patch_embeddings.projection.bias"]
    x += _resized(places[1:].reshape(1, trained, trained, width), side)
    first = jnp.broadcast_to(weights["embeddings.cls_token"] + places[0], (len(x), 1, width))
    return jnp.concatenate([first, x.reshape(len(x), -1, width)], 1)


def _block(weights: Weights, name: str, x: Array, heads: int, kept: int | None) -> Array:
    """The first `kept` tokens after one layer."""
    normed = _normed(weights, f"{name}.norm1", x)

    def by_head(role: str, tokens: Array) -> Array:
        projected = _dense(weights, f"{name}.attention.attention.{role}", tokens)
        return projected.reshape(*tokens.shape[:2], heads, -1).swapaxes(1, 2)

    query, key = by_head("query", normed[:, :kept]), by_head("key", normed)
    mixed = jax.nn.softmax(query @ key.mT / key.shape[-1] ** 0.5) @ by_head("value", normed)
    x = x[:, :kept]
    mixed = _dense(weights, f"{name}.attention.output.dense", mixed.swapaxes(1, 2).reshape(x.shape))
    x += weights[f"{name}.layer_scale1.lambda1"] * mixed
    hidden = _dense(weights, f"{name}.mlp.fc1", _normed(weights, f"{name}.norm2", x))
    hidden *= (1 + jax.lax.erf(hidden / 2**0.5)) / 2  # GELU
    return x + weights[f"{name}.layer_scale2.lambda1"] * _dense(weights, f"{name}.mlp.fc2", hidden)


@partial(jax.jit, static_argnums=(2, 3, 4))
@jax.numpy_rank_promotion("allow")
def _class_tokens(weights: Weights, images: Array, pixels: int, depth: int, heads: int) -> Array:
    x = _tokens(weights, images, pixels)
    for layer in range(depth):
        x = _block(weights, f"encoder.layer.{layer}", x, heads, 1 if layer == depth - 1 else None)
    return _normed(weights, "layernorm", x[:, 0])


def _error(cause: str) -> DataError:
    return DataError(
        f"{cause} Fetch {' and '.join(_FILES)} from huggingface.co/{NAME}, and give their folder "
        "as --model PATH."
    )


class Dinov2(NamedTuple):
    weights: Weights
    settings: dict
    fingerprint: str

    @classmethod
    def load(cls, folder: Path | None) -> "Dinov2":
        """From a folder as `transformers` saves it, or else from the model hub."""
        from huggingface_hub import snapshot_download
        from safetensors import SafetensorError
        from safetensors.numpy import load

        try:
            folder = Path(folder or snapshot_download(NAME, allow_patterns=[*_FILES])).expanduser()
            text, content = ((folder / name).read_bytes() for name in _FILES)
            settings, weights = json.loads(text), load(content)
        except (OSError, ValueError, SafetensorError) as cause:
            raise _error(f"{folder or NAME} could not be read ({type(cause).__name__}).") from None
        if "encoder.layer.0.mlp.fc1.weight" not in weights or settings["model_type"] != "dinov2":
            raise _error(f"{folder} does not hold DINOv2 in its small, base or large size.")
        fingerprint = hashlib.sha256(content).hexdigest()[:12]
        return cls(precision.cast(weights, np.float32), settings, fingerprint)

    def _embedded(self, images: np.ndarray, pixels: int) -> np.ndarray:
        sizes = pixels, self.settings["num_hidden_layers"], self.settings["num_attention_heads"]
        batches = np.split(images, range(_BATCH, len(images), _BATCH))
        with precision.training():
            return np.concatenate([_class_tokens(self.weights, each, *sizes) for each in batches])

    def __call__(self, images: np.ndarray, pixels: int) -> np.ndarray:
        """For square images of bytes, enlarged to so many pixels. They stay in the user's cache."""
        if pixels % (patch := self.settings["patch_size"]):
            raise InputError(f"pixels must be a multiple of the patch, {patch}; got {pixels}.")
        folder, found = data._cache() / "embeddings" / f"{self.fingerprint}-{pixels}", []
        for start in progress.track(range(0, len(images), _IMAGES_PER_FILE), "embeddings"):
            own = images[start : start + _IMAGES_PER_FILE]
            file = folder / f"{hashlib.sha256(own.tobytes()).hexdigest()[:24]}.npy"
            if not file.exists():
                embedded = self._embedded(own, pixels)
                with files.replacing(file) as opened:
                    np.save(opened, embedded)
            found.append(np.load(file))
        return np.concatenate(found)
