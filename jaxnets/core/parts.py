"""The base of models, losses, rules and schedules."""

import dataclasses
from typing import Any, ClassVar

from flax import struct


def static(**options: Any) -> Any:
    """A field that shapes the program. Settings that differ in one are compiled apart."""
    return struct.field(pytree_node=False, **options)


class Part(struct.PyTreeNode):
    """An immutable record of options with pure methods.

    Being a pytree does the work of sweeping: numeric fields are leaves, which the engine traces and
    stacks over members, while `static` fields belong to the tree's structure and pick the program.
    Fields are named as their flags are; one that starts with an underscore is no option.
    """

    #: The flag that chooses among parts of this kind, such as "optimizer".
    flag: ClassVar[str] = ""

    # JAX finds dataclasses with the same fields equal as trees, so a cache could take Adam for AdamW.
    _class: type | None = struct.field(pytree_node=False, default=None, kw_only=True, repr=False)
    #: For a part that a user's factory made: the flag values that name the factory and its arguments.
    _origin: tuple[tuple[str, Any], ...] = struct.field(pytree_node=False, default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_class", type(self))

    @property
    def name(self) -> str:
        """The value of `flag` that chooses this part."""
        return type(self).__name__.lower()

    def description(self) -> dict[str, Any]:
        """The flag values that make this part again."""
        return dict(self._origin) or self.options()

    def options(self) -> dict[str, Any]:
        """Flag values that describe this part, and the parts inside it."""
        # A user's subclass must not pass for the built-in part that it extends.
        name = self.name if type(self).__module__.startswith("jaxnets.") else f"python:{type(self).__name__}"
        found: dict[str, Any] = {self.flag: name} if self.flag else {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Part):
                found |= value.description()
            elif not field.name.startswith("_"):
                found[field.name] = 0.0 if value is None else value
        return found
