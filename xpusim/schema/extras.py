"""Says how to install an optional part."""

import contextlib
from collections.abc import Iterator

from xpusim.schema.errors import XpuError


class MissingExtra(XpuError, ModuleNotFoundError):
    pass


@contextlib.contextmanager
def needing_extra(extra: str, package: str) -> Iterator[None]:
    """For a block that imports `package`. The command suits a wheel, a git URL and a checkout alike."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise MissingExtra(f'this needs the {package} package: pip install "xpusim[{extra}]"') from None
