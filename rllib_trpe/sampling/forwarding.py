"""Letting callbacks reach the user's environment through the objects that wrap it."""

from typing import Any


class AttributeForwarder:
    """Reads and writes, on the user's environment, the public attributes that a wrapper lacks."""

    def forward_attributes_to(self, target: Any) -> None:
        """Call this last in `__init__`."""
        vars(self)["_forwarding_target"] = target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "_forwarding_target" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._forwarding_target, name)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if (
            name not in attributes
            and not name.startswith("_")
            and not hasattr(type(self), name)
            and hasattr(attributes.get("_forwarding_target"), name)
        ):
            setattr(self._forwarding_target, name, value)
        else:
            super().__setattr__(name, value)
