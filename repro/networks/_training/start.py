"""The variables from which training starts."""

import jax
import numpy as np
from jax.typing import ArrayLike

from repro._core import checks, precision
from repro._core.types import Floats, PyTree
from repro.networks._adapters import adapt
from repro.networks._model import Model
from repro.networks._pair import Network, Variables
from repro.networks._training import execution
from repro.networks._training.objective import loss_of


def initial_variables(network: Network, x: ArrayLike, seed: int = 0) -> PyTree:
    """Draw the variables from which the trainers start.

    Args:
        network: Any that the trainers take.
        x: Inputs (n, …), of which only the shape matters.
        seed: As in `train_flow`.

    Returns:
        The variables, as a History's `params` has them, in NumPy's float32.

    Example:
        >>> import flax.linen as nn
        >>> import numpy as np
        >>> from repro.networks import initial_variables
        >>> initial_variables(nn.Dense(1), np.ones((5, 3)))["params"]["kernel"].shape
        (3, 1)
    """
    shape = checks.examples("x", x).shape[1:]
    with precision.training():
        model = Model.of(network, shape)
        example = model.inputs(np.zeros((1, *shape), np.float32))
        drawn = execution.starts(model, np.array([seed], np.uint32), example, adapt(network).held)
        return model.pair.as_given(jax.tree.map(lambda a: np.asarray(a)[0], drawn))


def _outputs_and_loss(
    setup: tuple[Model, str], variables: Variables, x: jax.Array, y: jax.Array
) -> tuple[jax.Array, jax.Array]:
    outputs = setup[0].in_training(variables, x)[0]
    return outputs, loss_of(setup[1], outputs, y)


def _without_random_function(
    network: Network, variables: Variables, x: Floats, y: Floats, loss: str
) -> Variables:
    """The variables with the last layer's weights at 0, if that lowers the loss on these rows.

    The last layer is a matrix in which f is affine, so that its gradient is the same at 0.
    """
    with precision.training():
        model = Model.of(network, x.shape[1:])
        leaves, tree = jax.tree.flatten(variables["params"])

        def scaled(place: int, factor: int) -> Variables:
            changed = [factor * leaf if i == place else leaf for i, leaf in enumerate(leaves)]
            return variables | {"params": jax.tree.unflatten(tree, changed)}

        def tried(own: Variables) -> tuple[np.ndarray, np.ndarray]:
            given = (model, loss), own, model.inputs(x), y
            return jax.device_get(execution.call(model, _outputs_and_loss, *given))

        for place, weights in reversed([*enumerate(leaves)]):
            if weights.ndim < 2 or y.shape[1] not in (weights.shape[0], weights.shape[-1]):
                continue
            (f, before), (rest, after), (far, _) = (tried(scaled(place, k)) for k in (1, 0, -2))
            is_affine = np.abs(far - rest + 2 * (f - rest)).max() <= 1e-3 * np.abs(f - rest).max()
            if is_affine and after < 0.999 * before:
                return scaled(place, 0)
    return variables
