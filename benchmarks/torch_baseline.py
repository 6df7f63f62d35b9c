"""The stated baseline for SGD: Figure 1 of Haas et al. as a plain eager PyTorch loop."""

from collections.abc import Callable

import numpy as np
import torch


def spiky_relu(z: torch.Tensor) -> torch.Tensor:
    return torch.relu(z) + (torch.sin(100 * z) + torch.cos(100 * z)) / 100


ACTIVATIONS = {"relu": torch.relu, "spiky": spiky_relu}


class Network(torch.nn.Module):
    """The mirrored network in the "haas" scaling for d = 2, from given parameters."""

    def __init__(self, start: dict[str, np.ndarray], activation: Callable) -> None:
        super().__init__()
        self.activation, self.width = activation, start["w"].shape[1]
        self.hidden, self.readout = torch.nn.Linear(2, self.width), torch.nn.Linear(self.width, 1)
        layers = (*self.hidden.parameters(), *self.readout.parameters())
        values = (start["w"].T, start["b_hidden"], start["a"], start["b"])
        for parameter, value in zip(layers, values, strict=True):
            parameter.data = torch.tensor(np.array(value, order="C"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.readout((2 / self.width) ** 0.5 * self.activation(self.hidden(x)))[:, 0]


def train(
    start: dict[str, np.ndarray], name: str, x: np.ndarray, y: np.ndarray, epochs: int, rate: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Per-sample SGD on (y − f)², reshuffled each epoch. Returns the trained function."""
    network = Network(start, ACTIVATIONS[name])
    optimiser = torch.optim.SGD(network.parameters(), rate)
    inputs, targets = (torch.tensor(a, dtype=torch.float32) for a in (x, y))
    generator = torch.Generator().manual_seed(0)
    for _ in range(epochs):
        for i in torch.randperm(len(x), generator=generator).tolist():
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(inputs[i : i + 1]), targets[i : i + 1]).backward()
            optimiser.step()

    @torch.no_grad()
    def predict(points: np.ndarray) -> np.ndarray:
        blocks = torch.tensor(points, dtype=torch.float32).split(50)
        return torch.cat([network(block) for block in blocks]).numpy()

    return predict
