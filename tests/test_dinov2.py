"""Our DINOv2 is that of `transformers`, and its embeddings are cached by what they come from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from repro.beyond._dinov2 import Dinov2
from repro.errors import DataError, InputError

IMAGES = np.random.RandomState(1).randint(256, size=(2, 32, 32, 3)).astype(np.uint8)


def test_the_class_token_is_that_of_transformers(dinov2):
    # `pooler_output` of transformers 5.27.1, after PyTorch's bicubic enlargement.
    theirs = [-0.45723, 0.07061, 0.94751, 0.56849, -0.04937, 0.24373, 0.48033, 1.22568]
    assert_allclose(Dinov2.load(dinov2)(IMAGES, 56)[0], theirs, atol=2e-5)


def test_embeddings_are_reused_only_for_the_same_weights_images_and_size(dinov2, monkeypatch):
    model = Dinov2.load(dinov2)
    first = model(IMAGES, 28)
    monkeypatch.setattr(Dinov2, "_embedded", lambda *_: np.zeros((2, 8)))
    assert_array_equal(model(IMAGES, 28), first)
    other = model._replace(fingerprint="other")
    assert not np.any([other(IMAGES, 28), model(IMAGES[::-1], 28), model(IMAGES, 42)])


def test_a_wrong_folder_or_size_gets_its_remedy(dinov2):
    with pytest.raises(InputError, match="multiple of the patch, 14"):
        Dinov2.load(dinov2)(IMAGES, 32)
    (dinov2 / "model.safetensors").write_text("cut short")
    for folder in dinov2, dinov2 / "absent":
        with pytest.raises(DataError, match="give their folder as --model"):
            Dinov2.load(folder)
