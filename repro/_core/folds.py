"""Folds for cross-validation, which keep each group of rows together."""

import numpy as np

_FOLDS = 5
_FEW_GROUPS = 10  # so few are held out one at a time


def held_out(groups: np.ndarray, enough: int, seed: int) -> list[np.ndarray]:
    """For each fold, which rows it holds out. The folds end once they have `enough` groups."""
    count = groups.max() + 1
    folds = count if count <= _FEW_GROUPS else _FOLDS
    fold = (np.random.default_rng(seed).permutation(count) % folds)[groups]
    return [fold == index for index in range(min(folds, -(-enough * folds // count)))]
