"""The base of every model of settings."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from momentap.errors import InputError

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _Checked(ModelMetaclass):
    """Makes a direct call such as `LMS(step=-1)` raise InputError. Nested validation is left to pydantic."""

    def __call__(cls, /, **settings: Any) -> Any:
        try:
            return super().__call__(**settings)
        except ValidationError as error:
            raise InputError.from_validation(error) from None


class Settings(BaseModel, metaclass=_Checked):
    """Frozen settings that refuse unknown keys, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, settings: object) -> Self:
        """Validate decoded JSON, or raise InputError."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise InputError.from_validation(error) from None

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        fields = type(self).model_fields
        return [(name, value) for name, value in self if value != fields[name].default]
