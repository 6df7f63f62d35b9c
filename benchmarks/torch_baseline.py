"""The baselines in eager PyTorch: Figure 1 of Haas et al., AlexNet, and the empirical NTK."""

import os
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from repro._core import cores

if os.environ.get(cores.REQUESTED_DEVICE) == "gpu":
    torch.set_default_device("cuda")
    torch.backends.cudnn.allow_tf32 = False  # we compute in full float32 too
    torch.backends.cudnn.benchmark = True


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
        for i in torch.randperm(len(x), generator=generator, device="cpu").tolist():
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(inputs[i : i + 1]), targets[i : i + 1]).backward()
            optimiser.step()

    @torch.no_grad()
    def predict(points: np.ndarray) -> np.ndarray:
        blocks = torch.tensor(points, dtype=torch.float32).split(50)
        return torch.cat([network(block) for block in blocks]).numpy(force=True)

    return predict


def gradient(
    start: dict[str, np.ndarray], x: np.ndarray, y: np.ndarray, gamma: float, compiled: bool
) -> Callable[[], np.ndarray]:
    """One full gradient of the network in the "lai" scaling, with a sine unless gamma is 0."""
    own = [torch.tensor(start[name], requires_grad=True) for name in ("a", "w", "b_hidden", "b")]
    inputs, targets = torch.tensor(x), torch.tensor(y)

    def loss(a: torch.Tensor, w: torch.Tensor, bias: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        z = torch.addmm(bias, inputs, w)
        hidden = torch.relu(z)
        if gamma:
            hidden = hidden + gamma**0.5 * torch.sin((2 / gamma) ** 0.5 * z + np.pi / 4)
        return (((2 / len(bias)) ** 0.5 * (hidden @ a.T) + b - targets) ** 2).mean()

    function = torch.compile(loss) if compiled else loss

    def work() -> np.ndarray:
        return torch.autograd.grad(function(*own), own)[0][:, :1_000].numpy(force=True)

    if compiled:
        work()  # untimed
    return work


def alexnet_steps(
    start: dict, batches: list[tuple[np.ndarray, np.ndarray]]
) -> Callable[[], list[float]]:
    """Steps of SGD from these Flax parameters, with the channels last, which suits a CPU best."""

    def logits(weights: list[torch.Tensor], images: torch.Tensor) -> torch.Tensor:
        x = images[:, 2:30, 2:30].float().permute(0, 3, 1, 2)
        x = (x - x.mean((1, 2, 3), keepdim=True)) / x.std((1, 2, 3), keepdim=True, correction=0)
        for layer in (0, 2):
            x = functional.conv2d(x, *weights[layer : layer + 2], padding=2)
            x = functional.max_pool2d(x, 3, 2, ceil_mode=True).relu()
            x = functional.local_response_norm(x, 9, alpha=0.001)
        x = x.permute(0, 2, 3, 1).flatten(1)
        for layer in (4, 6):
            x = (x @ weights[layer] + weights[layer + 1]).relu()
        return x @ weights[8] + weights[9]

    def tensor(array: np.ndarray) -> torch.Tensor:
        own = torch.tensor(np.array(array))
        if own.ndim == 4:
            own = own.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return own.requires_grad_()

    def work() -> list[float]:
        weights = [
            tensor(start[name][part]) for name in sorted(start) for part in ("kernel", "bias")
        ]
        optimiser, losses = torch.optim.SGD(weights, 0.01, 0.9), []
        for images, labels in batches:
            optimiser.zero_grad()
            loss = functional.cross_entropy(
                logits(weights, torch.tensor(images)), torch.tensor(labels)
            )
            loss.backward()
            optimiser.step()
            losses.append(loss.detach())
        return torch.stack(losses).tolist()[:1]

    return work


def empirical_ntk(layers: list[dict[str, np.ndarray]], x: np.ndarray) -> Callable[[], np.ndarray]:
    """The contraction of Jacobians from `torch.func`, as PyTorch's tutorial has it."""
    weights = [
        {part: torch.tensor(np.array(array)) for part, array in own.items()} for own in layers
    ]

    def f(weights: list[dict[str, torch.Tensor]], h: torch.Tensor) -> torch.Tensor:
        for index, layer in enumerate(weights):
            h = h.relu() if index else h
            if layer["kernel"].ndim == 4:
                h = torch.conv2d(h, layer["kernel"].permute(3, 2, 0, 1), layer["bias"], padding=1)
            else:
                h = (h.mean((1, 2)) if h.ndim == 3 else h) @ layer["kernel"] + layer["bias"]
        return h[0]

    inputs = torch.tensor(np.moveaxis(x, -1, 1))

    def work() -> np.ndarray:
        jacobians = torch.func.vmap(torch.func.grad(f), (None, 0))(weights, inputs)
        flat = [part.flatten(1) for layer in jacobians for part in layer.values()]
        return sum(part @ part.T for part in flat).numpy(force=True)

    return work
