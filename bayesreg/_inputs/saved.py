"""The pickle protocol of the saved classes. ``bayesreg._serialization`` has the formats.

A pickle calls ``blank(format, release, class name)``, and passes the fields to the result's
``__setstate__``. ``blank`` must keep its name and module: every file imports it, and through it an
older release reports a newer format. Format 1 also imports ``rebuild``.
"""

import functools
import inspect
from annotationlib import Format
from dataclasses import dataclass
from typing import Any

from bayesreg._serialization import migrations
from bayesreg._serialization.indexes import decode_pandas, encode_pandas
from bayesreg._serialization.migrations import Record
from bayesreg._serialization.schema import FORMAT, PUBLIC_BASE_CLASSES

rebuild = decode_pandas
_BASE_CLASSES: list[type] = []
_CLASSES_BY_NAME: dict[str, type] = {}  # a cache


def serializable[Class: type](cls: Class) -> Class:
    """Pickle ``cls`` and its subclasses with the format, by class name and not by module."""
    _BASE_CLASSES.append(cls)
    methods: dict[str, Any] = {"__reduce__": _reduce_instance, "__copy__": _copy_instance}
    if cls.__name__ in migrations.UNVERSIONED_IN_FORMAT_1:
        methods["__setstate__"] = _set_unversioned_state
    for name, method in methods.items():
        setattr(cls, name, method)
    return cls


def blank(saved_format: int, release: str, kind: str | type, *pandas_arguments: Any) -> Any:
    """Create the object that receives the saved state. ``kind`` is a name, or a user's subclass."""
    if saved_format > FORMAT:
        raise ValueError(
            f"This model was saved by bayesreg {release} in format {saved_format}, but this "
            f"release reads formats up to {FORMAT}. Upgrade bayesreg to open it."
        )
    if isinstance(kind, type):
        name = _get_library_class(kind).__name__
        return _LoadingRecord(name, {}, kind, saved_format, release)
    if pandas_arguments:
        return decode_pandas(kind, *pandas_arguments)
    return _LoadingRecord(kind, {}, None, saved_format, release)


@dataclass(eq=False)
class _LoadingRecord(Record):
    """It becomes an instance in place, so that references to it stay valid.

    A private class of an earlier format stays inert until the object that holds it is migrated.
    """

    saved_format: int = 1
    release: str = ""

    def __setstate__(self, state: Any) -> None:
        self.fields = state
        if self.saved_format == FORMAT:
            _instantiate_record(self, self.release)
        elif _is_public(self.name):
            is_unpacked = migrations.unpack_user_state(self)
            for record in migrations.migrate_record(self, self.saved_format, _is_public):
                _instantiate_record(record, self.release)
            _instantiate_record(self, self.release, calls_setstate=not is_unpacked)


def _instantiate_record(record: Record, release: str, calls_setstate: bool = True) -> None:
    name, fields, user_class = record.name, record.fields, record.user_class
    if (cls := _find_class(name)) is None:
        raise ValueError(
            f"This model was saved by bayesreg {release} and holds a {name}, which this release "
            "does not have. Upgrade bayesreg to open it."
        )
    vars(record).clear()
    record.__class__ = user_class or cls
    set_state = getattr(type(record), "__setstate__", _set_unversioned_state)
    if calls_setstate and set_state is not _set_unversioned_state:
        set_state(record, fields)
    else:
        vars(record).update(fields)
    for key, default in _get_argument_defaults(cls).items():  # the file may predate an argument
        if getattr(type(record), key, default) is default:  # not overridden by a subclass
            vars(record).setdefault(key, default)


@functools.cache
def _get_argument_defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls, annotation_format=Format.STRING).parameters
    defaults = {name: x.default for name, x in parameters.items() if x.default is not x.empty}
    return defaults if _is_public(cls.__name__) else {}


def _set_unversioned_state(self: Any, state: dict[str, Any]) -> None:
    """Load a class that format 1 pickled by module, without ``blank``."""
    record = _LoadingRecord(_get_library_class(type(self)).__name__, {})
    record.__setstate__(state)
    vars(self).update(vars(record))


def _is_public(name: str) -> bool:
    return any(cls.__name__ in PUBLIC_BASE_CLASSES for cls in (_find_class(name) or object).__mro__)


def list_saved_classes() -> list[type]:
    classes = _BASE_CLASSES.copy()
    for cls in classes:
        classes += filter(_is_library_class, type.__subclasses__(cls))
    return classes


def _find_class(name: str) -> type | None:
    if name not in _CLASSES_BY_NAME:
        _CLASSES_BY_NAME.update((cls.__name__, cls) for cls in list_saved_classes())
    return _CLASSES_BY_NAME.get(name)


def _is_library_class(cls: type) -> bool:
    return cls.__module__.startswith("bayesreg.")


def _get_library_class(cls: type) -> type:
    return next(filter(_is_library_class, cls.__mro__))


def _reduce_instance(self: Any) -> tuple[Any, ...]:
    cls, state = type(self), self.__getstate__()
    header = _build_header(cls.__name__ if _is_library_class(cls) else cls)
    return blank, header, {} if state is None else _replace_pandas(state, ())


def _copy_instance(self: Any) -> Any:
    copy = object.__new__(type(self))
    vars(copy).update(vars(self))
    return copy


def _build_header(kind: str | type, *pandas_arguments: Any) -> tuple[Any, ...]:
    from bayesreg import __version__

    return FORMAT, __version__, kind, *pandas_arguments


@dataclass(frozen=True)
class _EncodedPandas:
    """Unpickles as the pandas object."""

    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return blank, _build_header(*self.arguments)


def _replace_pandas(value: Any, parent_ids: tuple[int, ...]) -> Any:
    """Encode the indexes and offsets in nested dicts. A dict without any keeps its identity."""
    if type(value) is not dict or id(value) in parent_ids:
        arguments = encode_pandas(value)
        return value if arguments is None else _EncodedPandas(arguments)
    items = {key: _replace_pandas(item, (*parent_ids, id(value))) for key, item in value.items()}
    return value if all(items[key] is item for key, item in value.items()) else items
