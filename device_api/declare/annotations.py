"""Reads parameters, and the members of structs, from their annotations."""

import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from xpusim.device_api.declare.host import HostArrayParameter, HostIndex, HostOut, HostOutParameter, OptionalHostArray
from xpusim.device_api.declare.host_list import HostList, HostListParameter
from xpusim.device_api.declare.kinds import kind_of
from xpusim.device_api.declare.late import Value
from xpusim.device_api.declare.parameters import (
    Known,
    MaybeParameter,
    Parameter,
    PointerParameter,
    TypedValueParameter,
    ValueParameter,
)
from xpusim.device_api.declare.structs import STRUCTS, Struct, StructParameter
from xpusim.device_api.dtypes import type_name

StructClass = TypeVar("StructClass", bound=type[Struct])


def describe_parameter(name: str, annotation: Any, is_member: bool = False) -> Parameter:
    if kind := kind_of(annotation):
        return ValueParameter(name, kind)
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        given, _ = typing.get_args(annotation)
        return MaybeParameter(name, describe_parameter(name, given))
    if is_list := typing.get_origin(annotation) is list:
        (annotation,) = typing.get_args(annotation)
    role = typing.get_origin(annotation) or annotation
    if role is HostOut:
        return HostOutParameter(name)
    if issubclass(role, Struct):
        return StructParameter(name, role)
    (of,) = typing.get_args(annotation) or (np.float32,)
    pointee = of if isinstance(of, TypeVar) else type_name(of)
    if role is HostList:
        return HostListParameter(name, pointee)
    if issubclass(role, HostIndex):
        may_be_empty = is_member or role is OptionalHostArray
        return HostArrayParameter(name, role, None if role is annotation else pointee, may_be_empty, is_list=is_list)
    if role in (Value, Known):
        return TypedValueParameter(name, pointee, is_late=role is Value)
    return PointerParameter(name, role, pointee, is_list=is_list)


def struct(*constructors: str) -> Callable[[StructClass], StructClass]:
    """Make a `Struct` a name of the library. Each constructor names the members that it takes: "lod heads [act]".

    Those in brackets may be left out. A member with no default starts as an empty list.
    """

    def declare(cls: StructClass) -> StructClass:
        annotations = inspect.get_annotations(cls)
        cls._members = [describe_parameter(name, each, is_member=True) for name, each in annotations.items()]
        cls._defaults = {name: vars(cls).get(name, []) for name in annotations}
        for name in annotations.keys() & vars(cls).keys():
            delattr(cls, name)
        cls._constructors = [_signature(cls, constructor) for constructor in constructors]
        STRUCTS[cls.__name__] = cls
        return cls

    return declare


def _signature(cls: type[Struct], constructor: str) -> inspect.Signature:
    required, _, optional = constructor.rstrip("]").partition("[")
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature(
        [
            *(inspect.Parameter(name, kind) for name in required.split()),
            *(inspect.Parameter(name, kind, default=cls._defaults[name]) for name in optional.split()),
        ]
    )
