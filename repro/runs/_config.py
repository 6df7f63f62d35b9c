"""The settings of a figure."""

import dataclasses
import json
import time
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from repro._core import checks
from repro.errors import DataError, InputError

Setting: TypeAlias = bool | int | float | str | list["Setting"] | None
Preset = Literal["smoke", "laptop", "paper"]


def local(default: object = None) -> Any:  # noqa: ANN401, as dataclasses.field
    """A field that says where data lies on one machine.

    The path is not stored. Two runs count as the same if their files or folders hold the same.

    Args:
        default: The field's default.

    Returns:
        A dataclass field.

    Example:
        >>> import dataclasses
        >>> from repro.runs import Config, local
        >>> @dataclasses.dataclass(frozen=True, kw_only=True)
        ... class Settings(Config):
        ...     folder: str | None = local()
        >>> Settings(folder="data").stored()
        {'seed': 0}
    """
    return dataclasses.field(default=default, compare=False)


def plain(name: str, value: object) -> object:
    """`value` in Python's own types: NumPy's numbers as numbers, and any list as a tuple."""
    if hasattr(value, "__array__"):
        checks.castable(name, value)
        value = np.asarray(value).tolist()
    return (
        tuple(plain(name, v) for v in value) if isinstance(value, list | tuple | range) else value
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Base of every experiment's settings.

    Numbers must be positive, unless `may_be_zero` or `may_be_negative` names their field.

    Example:
        >>> from repro.runs import Config
        >>> Config().changed(seed=3)
        Config(seed=3)
    """

    may_be_zero: ClassVar[tuple[str, ...]] = ()
    may_be_negative: ClassVar[tuple[str, ...]] = ()
    _defined_at: ClassVar[float] = 0.0  # when its module was imported

    seed: int = 0
    """Seed of all random numbers."""

    def __init_subclass__(cls) -> None:
        cls._defined_at = time.time()

    def __post_init__(self) -> None:
        for name in self.stored():
            object.__setattr__(self, name, plain(name, getattr(self, name)))
        for name, value in self.stored().items():
            try:
                json.dumps(value, ensure_ascii=False).encode()
            except (TypeError, ValueError):
                raise InputError(
                    f"{name} cannot be stored. It must be a number, a text or a list of such; "
                    f"got {value!r}."
                ) from None
            if value == []:
                raise InputError(f"{name} needs at least one value.")
            for item in value if isinstance(value, list) else [value]:
                if name in self.may_be_negative:
                    checks.finite(name, np.asarray(item or 0))
                elif isinstance(item, int | float) and not isinstance(item, bool):
                    checks.positive(name, item, or_zero=name in ("seed", *self.may_be_zero))
        if checks.count("seed", self.seed, minimum=0) >= 2**31:
            raise InputError(f"seed must be below 2³¹; got {self.seed}.")

    def stored(self) -> dict[str, Setting]:
        """The fields that decide the result, as JSON holds them."""
        values = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.compare}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    def _local(self) -> dict[str, object]:
        """The fields that `runs.local` has made."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if not f.compare}

    @classmethod
    def restored(cls, stored: Mapping[str, Setting]) -> Self:
        try:
            return cls(**stored)  # type: ignore[arg-type]
        except (TypeError, InputError) as error:
            raise DataError(
                f"A stored config is from a later release ({error}). Upgrade."
            ) from None

    def changed(self, **changes: object) -> Self:
        """A copy with some fields replaced."""
        known = [field.name for field in dataclasses.fields(self)]
        for name in changes:
            checks.choice("A setting", name, known)
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]


def config_of(stored: Mapping[str, Setting]) -> Config:
    """The settings of an experiment whose own class is not at hand, or has changed since."""
    fields = [(name, Setting, None) for name in stored if name != "seed"]
    kind = dataclasses.make_dataclass("Config", fields, bases=(_Stored,), frozen=True)
    return kind(**{name: plain(name, value) for name, value in stored.items()})


class _Stored(Config):
    def __post_init__(self) -> None:
        """The values were checked when they were first given."""

    def __reduce__(self) -> tuple:
        return config_of, (self.stored(),)


def differences(config: Config, reference: Config) -> dict[str, tuple[Setting, Setting]]:
    """The fields, seed aside, in which two configs differ."""
    ours, theirs = config.stored(), reference.stored()
    return {k: (ours[k], theirs.get(k)) for k in ours if k != "seed" and ours[k] != theirs.get(k)}
