"""Lai, Xu, Chen and Lin, Generalization Ability of Wide Neural Networks on ℝ (2023)."""
