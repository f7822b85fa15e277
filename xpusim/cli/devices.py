"""`xpusim devices`"""

from typing import Annotated

import typer

from xpusim.schema.profile_files import builtin_profiles, load_profile, profile_toml


def devices(name: Annotated[str | None, typer.Argument(help="The profile to print.")] = None) -> None:
    """List the built-in profiles, or print one as TOML to start your own from."""
    if name is not None:
        print(profile_toml(name), end="")
        return
    for builtin in builtin_profiles():
        print(f"{builtin:10}{load_profile(builtin).description}")
