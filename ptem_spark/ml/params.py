"""A Param for each setting, so that the command line and the API have one definition of them."""

from collections.abc import Iterable
from datetime import date
from difflib import get_close_matches
from functools import partialmethod
from typing import Any

import pydantic
from pydantic.alias_generators import to_camel, to_pascal, to_snake
from pyspark.ml.param import Param, Params

from ptem_spark.errors import InputError


def _storable(value: Any) -> Any:
    """Params are saved as JSON."""
    if isinstance(value, dict):
        return [f"{field}={source}" for field, source in value.items()]
    if isinstance(value, date):
        return value.isoformat()
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def _refuse_unknown(names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"There is no setting {name}. Did you mean {get_close_matches(name, known, 1, 0)[0]}?"
            )


def validated[Chosen: pydantic.BaseModel](kind: type[Chosen], values: dict[str, Any]) -> Chosen:
    """From values named as Params are."""
    _refuse_unknown(values, [to_camel(name) for name in kind.model_fields])
    try:
        return kind(**{to_snake(name): _storable(value) for name, value in values.items()})
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        where = "".join(f"{to_camel(str(name))}={fault['input']!r}: " for name in fault["loc"][:1])
        raise InputError(f"{where}{fault['msg'].removeprefix('Value error, ')}.") from error


class SettingParams(Params):
    """`declare` gives a subclass its Params, each with a getter and a setter."""

    _defaults: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._setDefault(**self._defaults)
        self.setParams(**settings)

    def setParams(self, **settings: Any) -> Any:
        _refuse_unknown(settings, [param.name for param in self.params])
        return self._set(**settings)

    def _set_one(self, name: str, value: Any) -> Any:
        return self._set(**{name: value})

    def _chosen[Chosen: pydantic.BaseModel](self, kind: type[Chosen], **fixed: Any) -> Chosen:
        given = (
            p.name for p in self.params if self.isSet(p) and to_snake(p.name) in kind.model_fields
        )
        values = {name: self.getOrDefault(name) for name in given}
        return validated(
            kind, {name: value for name, value in values.items() if value is not None} | fixed
        )

    @classmethod
    def declare(cls, kind: type[pydantic.BaseModel], leave_out: Iterable[str] = ()) -> None:
        for name, field in kind.model_fields.items():
            if name not in leave_out:
                param = to_camel(name)
                setattr(
                    cls, param, Param(Params._dummy(), param, field.description or "", _storable)
                )
                setattr(cls, f"get{to_pascal(name)}", partialmethod(Params.getOrDefault, param))
                setattr(cls, f"set{to_pascal(name)}", partialmethod(cls._set_one, param))
                cls._defaults = cls._defaults | {param: field.default}
