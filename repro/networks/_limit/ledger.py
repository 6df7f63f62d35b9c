"""What the reader remembers of a program: the weights that it has used, and its activations."""

from dataclasses import replace

import numpy as np

from repro.kernels import _Expectations
from repro.networks._limit import fields, nodes, steps
from repro.networks._limit.fields import Field
from repro.networks._limit.laws import Law
from repro.networks._limit.operations import NoRule
from repro.networks._limit.values import Strand, Weight


class Ledger:
    def __init__(self) -> None:
        self._used: dict[int, np.ndarray | None] = {}  # None stands for the whole variable
        self._roles: dict[str, dict[int, list[str]]] = {}  # by the key, and then by the variable
        self._expectations: dict[str, _Expectations] = {}
        self.kurtosis = 0.0  # the largest of an activation's input

    def law(self, weight: Weight, may_repeat: bool = False) -> Law:
        """Its law, with its scale and offset. It must be fresh, and is not so afterwards."""
        if weight.addends:
            raise NoRule(f"takes {weight.name} added to other weights")
        if weight.law is None:
            raise NoRule(
                f"takes {weight.name}, whose entries are not drawn afresh and independently by "
                "the model's `init`"
            )
        own = None if weight.entries is None else np.unique(weight.entries)
        before = self._used.get(weight.leaf, np.zeros(0, int))
        is_fresh = before is not None and (
            not len(before) if own is None else not np.isin(own, before).any()
        )
        if not is_fresh or not (may_repeat or own is None or len(own) == weight.indices.size):
            raise NoRule(f"uses the weights {weight.name} a second time, so they are not fresh")
        self._used[weight.leaf] = None if own is None else np.r_[before, own]  # type: ignore[assignment]
        mean, variance, kurtosis, key = weight.law
        mean, variance = weight.scale * mean + weight.offset, weight.scale**2 * variance
        if mean and variance:
            raise NoRule(f"takes {weight.name}, which is random and has the mean {mean:.3g}")
        part = "" if own is None or len(own) == weight.size else f" from {own[0]}"
        return Law(mean, variance, kurtosis, key and f"{key} {weight.size}{part}")

    def drawn(self, weight: Weight, node: nodes.Covariance, channels: int, law: Law) -> Field:
        """The field that these weights make. Those of one key must be copies in one role."""
        if law.key:
            roles = self._roles.setdefault(law.key.split()[0], {})
            if any(node.signature not in own for leaf, own in roles.items() if leaf != weight.leaf):
                raise NoRule(
                    f"takes {weight.name}, which is drawn from the same key as other weights. "
                    "Split the key"
                )
            roles.setdefault(weight.leaf, []).append(node.signature)
        rests = ((node.signature, np.arange(channels)),) if law.key else ()
        return Field(
            node, channels, rests, not law.mean, frozenset([weight.leaf]), (), law.kurtosis
        )

    def field(self, strand: Strand) -> Field:
        """The strand's law, for which its function is now integrated."""
        field, step = strand
        if field.is_input:
            raise NoRule("acts on inputs that lie beside a hidden layer, and is no layer itself")
        if step.line is not None:
            slope, offset = step.line
            shift = [(1.0, fields.constant(offset, field))] if offset else []
            return field if step.line == (1, 0) else fields.summed((slope, field), *shift)
        try:
            field.require_wide()
        except NoRule as error:
            raise NoRule(error.reason, step.bend) from None
        if not field.is_gaussian:
            raise NoRule(
                "is a nonlinearity of a value that is not a centred Gaussian, such as a sum with "
                "an earlier activation, or a layer whose bias has a mean",
                step.bend,
            )
        if step.signature not in self._expectations:
            self._expectations[step.signature] = steps.expectations(step)
        self.kurtosis = max(self.kurtosis, abs(field.kurtosis))
        expectations = self._expectations[step.signature]
        node = nodes.Activation((field.node,), field.node.places, step.signature, expectations)
        return replace(field, node=node, is_gaussian=False, terms=(), kurtosis=0.0)
