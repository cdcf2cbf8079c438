"""Command-line options that are generated from the settings models of the methods."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from typer import Option

from ..compute import METHODS, InputError, Method

SettingValue = str | bool | None
"""The unparsed value of a setting's option: text, a flag, or None if the option is absent."""

_METAVARS = {int: "N", float: "NUMBER"}


def add_setting_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the final ``**settings`` in the signature of `command` with an option for each setting of any method."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    setting_names = dict.fromkeys(name for model in METHODS.values() for name in model.model_fields if name != "name")
    for name in setting_names:
        annotation = _create_option(name)
        command.__annotations__[name] = annotation
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


def create_method(method_name: str | None, settings: Mapping[str, SettingValue], default_method: Method) -> Method:
    """Create a method from command-line options.

    Parameters
    ----------
    method_name : str or None
        The value of --method. None selects the method of `default_method`.
    settings : mapping of str to SettingValue
        The values of the options that `add_setting_options` generates.
    default_method : Method
        Provides the settings whose options are absent, if it is the selected method.

    Returns
    -------
    Method

    Raises
    ------
    InputError
        If a setting is invalid, or belongs to another method.
    """
    method_name = method_name or default_method.name
    model = METHODS[method_name]
    values = dict(default_method) if method_name == default_method.name else {}
    for name, value in settings.items():
        if value is None:
            continue
        if name not in model.model_fields:
            alternatives = " or ".join(_find_fields(name))
            raise InputError(
                f"{_format_flag(name)} is not a setting of {method_name}; it requires --method {alternatives}."
            )
        values[name] = _parse_setting(name, value)
    try:
        return model(**values)
    except ValidationError as error:
        details = error.errors()
        name = str(details[0]["loc"][0])
        # A "tuple_type" error comes from an alternative of a union that is available only from Python.
        reasons = [detail["msg"] for detail in details if detail["loc"][0] == name and detail["type"] != "tuple_type"]
        raise InputError(f"{_format_flag(name)} {settings[name]}: {'; or: '.join(reasons)}.") from error


def format_setting(value: object) -> str:
    """Format the `value` of a setting for the help text and for `woperator inspect`."""
    if value is None or value == ():
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        is_footprint = isinstance(value[0], tuple)
        return "given as a mask" if is_footprint else ",".join(map(str, value))
    return str(value)


def _find_fields(setting_name: str) -> dict[str, FieldInfo]:
    """Return the field of `setting_name` in each method that has it, by method name."""
    return {
        method_name: model.model_fields[setting_name]
        for method_name, model in METHODS.items()
        if setting_name in model.model_fields
    }


def _create_option(setting_name: str) -> object:
    """Return the typer annotation for `setting_name`. Its help text lists the default of each method."""
    fields = _find_fields(setting_name)
    defaults = "; ".join(f"{method_name}: {format_setting(field.default)}" for method_name, field in fields.items())
    field = next(iter(fields.values()))
    help_text = f"{field.description} [{defaults}]"
    flag = _format_flag(setting_name)
    if field.annotation is bool:
        negative_flag = _format_flag(f"no_{setting_name}")
        return Annotated[bool | None, Option(f"{flag}/{negative_flag}", help=help_text)]
    metavar = "MASK_FILE" if setting_name == "footprint" else "|".join(_iter_metavars(field.annotation))
    return Annotated[str | None, Option(flag, metavar=metavar, help=help_text)]


def _iter_metavars(annotation: Any) -> Iterator[str]:
    """Yield a placeholder for each command-line syntax of the type `annotation`."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Literal:
        yield from map(str, arguments)
    elif origin is tuple:
        # Nested tuples have no command-line syntax.
        yield from (f"{metavar},..." for metavar in _iter_metavars(arguments[0]) if "," not in metavar)
    elif annotation in _METAVARS:
        yield _METAVARS[annotation]
    elif origin is Annotated:
        yield from _iter_metavars(arguments[0])
    else:
        for union_member in arguments:
            yield from _iter_metavars(union_member)


def _format_flag(setting_name: str) -> str:
    return "--" + setting_name.replace("_", "-")


def _parse_setting(name: str, value: str | bool) -> object:
    """Read a footprint from its file, and split a list. Pydantic performs all other conversions."""
    if isinstance(value, bool):
        return value
    if name == "footprint":
        from ..io import read_labels

        return read_labels(value).data
    if name == "mode_filters" and value != "auto":
        return () if value in ("", "none") else value.split(",")
    return value
