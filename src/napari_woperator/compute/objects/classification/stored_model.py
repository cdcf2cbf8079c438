"""The base class of everything that a classifier stores."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ...errors import InputError


class StoredModel(BaseModel):
    """An immutable, validated value with a JSON form. Its field names are stored keys, so they do not change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def to_json(self) -> str:
        """Return the text from which `from_json` restores an equal value."""
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Restore a value from the result of `to_json`, or raise `InputError` if `text` is not valid."""
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise cls._create_input_error(error) from error

    @classmethod
    def _create_input_error(cls, error: ValidationError) -> InputError:
        detail = error.errors()[0]
        location = "".join(f".{part}" for part in detail["loc"])
        return InputError(f"Invalid {cls.__name__}{location}: {detail['msg']}.")
