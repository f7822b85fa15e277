# Generated from the declarations by `make generate`. Do not edit.
from collections.abc import Sequence
from typing import Self, overload

from xpusim.device_api.arguments import HostPointer, Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.operator import typed_as_operator
from xpusim.xdnn import *
