"""A home's alphaops.toml."""

from typing import Annotated

from pydantic import Field

from alphaops.userfiles import Section, read_toml
from alphaops_resources.home import Home


class Settings(Section):
    workers: Annotated[int, Field(ge=1)] | None = None


def read_settings(home: Home) -> Settings:
    return read_toml(home.settings, Settings) if home.settings.exists() else Settings()
