"""What the scalings "mean_field" and "mup" need beyond their layers."""

import flax.linen as nn
import jax
import optax

from repro._core.types import PyTree
from repro.errors import InputError
from repro.networks._program import walk


def no_limit(scaling: str) -> InputError:
    return InputError(
        f'With scaling="{scaling}" the tangent kernel changes in training at any width, so no '
        "kernel is its limit. TangentKernel(module, variables) is the kernel at one moment."
    )


def with_feature_rates(
    rule: optax.GradientTransformation, network: nn.Module
) -> optax.GradientTransformation:
    """Give a rule such as Adam the rate that each layer needs to learn features at any width.

    Gradient flow, SGD and momentum need nothing. A rule that divides by the gradient's size does.

    Args:
        rule: The optimiser, with one rate for all widths.
        network: A `MirroredNetwork` with scaling="mean_field", or an `MLP` with scaling="mup".

    Returns:
        The rule, with its updates scaled layer by layer. Its weight decay is the same at any width.

    Example:
        >>> import optax
        >>> from repro import networks
        >>> from repro.networks import with_feature_rates
        >>> network = networks.MLP(64, scaling="mup")
        >>> rule = with_feature_rates(optax.adam(0.01), network)
        >>> bool(networks.train_sgd(network, [0.0, 1.0], [1.0, 0.0], [200], rule).loss[-1] < 0.01)
        True
    """
    if getattr(network, "scaling", None) not in ("mean_field", "mup"):
        raise InputError('These rates are for a network with scaling="mean_field" or "mup".')
    last = f"Dense_{getattr(network, 'depth', 1)}"

    def factor(path: tuple) -> float:
        *_, layer, name = "", *(str(entry.key) for entry in path)
        if name == "b" or (layer, name) == (last, "bias"):
            return 1
        is_square = name == "kernel" and layer not in ("Dense_0", last)
        return network.width ** (1 if is_square else 0.5)

    inner = optax.with_extra_args_support(rule)

    def update(gradient: PyTree, state: PyTree, params: PyTree = None, **more: object) -> tuple:
        def new_state(params: PyTree) -> PyTree:
            return inner.update(gradient, state, params, **more)[1]

        # Weight decay that bypasses the rule's state is a step like any other, and would shrink
        # with the rate. Larger weights make up for that. A penalty in the gradient needs nothing.
        if not any(walk.pruned(jax.make_jaxpr(new_state)(params))[1]):
            params = jax.tree.map_with_path(lambda path, a: factor(path) * a, params)
        return inner.update(gradient, state, params, **more)

    def scaled(updates: PyTree, _: PyTree) -> PyTree:
        return jax.tree.map_with_path(lambda path, a: a / factor(path), updates)

    undiminished = optax.GradientTransformationExtraArgs(rule.init, update)  # type: ignore[arg-type]
    return optax.chain(undiminished, optax.stateless(scaled))  # type: ignore[arg-type]
