"""What a profile is, and how it is stored."""

import re
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

ATTRIBUTE = "aer.profile"  # the key in an event's attributes that the view `profiles` reads
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,99}")
_MAX_VERSION = 2**32 - 1


class Identity(NamedTuple):
    name: str
    version: int


class Profile(BaseModel):
    """Subclass it as `class Refund(aer.Profile, name="refund", version=1)`, with ordinary pydantic fields.

    Calling the class never raises, since that happens in the agent: the values are checked when they are recorded.
    `model_validate` raises as usual. A subclass with no name can only be a base for others.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
    # Not `name` and `version`, which a profile may want as fields.
    __profile__: ClassVar[Identity | None] = None

    def __init_subclass__(cls, *, name: str | None = None, version: int = 1, **config: Any) -> None:
        super().__init_subclass__(**config)
        cls.__profile__ = None
        if name is None:
            return
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise TypeError(f"{cls.__name__}: a profile's name is a letter, then up to 99 letters, digits or _ . -")
        if type(version) is not int or not 1 <= version <= _MAX_VERSION:
            raise TypeError(f"{cls.__name__}: a profile's version is a whole number from 1, not {version!r}")
        if (taken := named(name)) and _is_built_in(taken) and not _is_built_in(cls):
            raise TypeError(f"{cls.__name__}: {name} is a built-in profile; give yours another name")
        cls.__profile__ = Identity(name, version)
        _defined.setdefault(name, {})[version] = cls

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except Exception:  # a user's validator may raise anything
            self.__setstate__(self.model_construct().__getstate__() | {"__pydantic_fields_set__": set(values)})
            vars(self).update(values)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]  # or model_validate would call it


_defined: dict[str, dict[int, type[Profile]]] = {}


def _is_built_in(profile: type[Profile]) -> bool:
    return profile.__module__.startswith(f"{__package__}.")


def named(name: str) -> type[Profile] | None:
    """The highest version that this process has defined."""
    versions = _defined.get(name)
    return versions[max(versions)] if versions else None


def values_of(instance: Profile) -> dict[str, Any]:
    """A profile's values as they stand, which may be unchecked: an instance can be changed after it is made."""
    fields, given = type(instance).model_fields, instance.model_fields_set
    own = {
        name: value for name, value in vars(instance).items() if name in given or (name in fields and value is not None)
    }
    return own | (instance.model_extra or {})


def stored(profile: type[Profile], values: object) -> dict[str, Any]:
    """What goes under ATTRIBUTE. Raises if the values do not fit the profile."""
    if profile.__profile__ is None:
        raise TypeError(f'it has no name; declare it as class {profile.__name__}(aer.Profile, name="...")')
    data = profile.model_validate(values, by_name=True).model_dump(mode="json", by_alias=False, exclude_none=True)
    return {"profile": profile.__profile__.name, "version": profile.__profile__.version, "data": data}
