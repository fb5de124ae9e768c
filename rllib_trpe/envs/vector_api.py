"""The routes by which RLlib's callbacks reach an environment, as on Gymnasium's vector envs."""

from functools import cached_property
from typing import Any


class VectorEnvApi:
    """The properties are cached ones so that a subclass may assign attributes of these names."""

    @cached_property
    def unwrapped(self) -> Any:
        return self

    @cached_property
    def envs(self) -> list[Any]:
        """The user's environment objects. One that is batched itself is the only entry."""
        return [self]

    @cached_property
    def num_envs(self) -> int:
        return len(self.envs)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call the method `name` of each of `envs`, or read the attribute if it is no method."""
        values = (getattr(_find_owner(env, name), name) for env in self.envs)
        return tuple(value(*args, **kwargs) if callable(value) else value for value in values)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each of `envs`: to one value, or to one each from a list or tuple."""
        values = values if isinstance(values, list | tuple) else [values] * len(self.envs)
        for env, value in zip(self.envs, values, strict=True):
            setattr(_find_owner(env, name), name, value)


def _find_owner(env: Any, name: str) -> Any:
    """Return the outermost wrapper that has the attribute `name` itself, or else the innermost."""
    while name not in vars(env) and not hasattr(type(env), name):
        inner_envs = (vars(env).get(key) for key in ("env", "par_env", "aec_env"))
        if (inner_env := next((one for one in inner_envs if one is not None), None)) is None:
            break
        env = inner_env
    return env
