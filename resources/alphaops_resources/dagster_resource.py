"""The one Dagster resource: a home, whose warehouse is published when a run ends, however it ends."""

from pathlib import Path

import dagster as dg
from dagster_duckdb import DuckDBResource
from pydantic import Field

from alphaops_resources import warehouse
from alphaops_resources.home import Home
from alphaops_resources.lake import Lake
from alphaops_resources.publishing import publish


class HomeResource(dg.ConfigurableResource["HomeResource"]):
    path: str | None = Field(
        default=None, description="The home's folder. By default ALPHAOPS_HOME, else ./alphaops-data."
    )

    @property
    def home(self) -> Home:
        return Home.locate(Path(self.path) if self.path else None)

    @property
    def lake(self) -> Lake:
        return Lake(self.home)

    def warehouse(self) -> DuckDBResource:
        """The newest catalog, read-only, so that an asset neither blocks an analyst nor waits for one."""
        publish(self.lake)
        config = {"access_mode": "READ_ONLY", **warehouse.OFFLINE}
        return DuckDBResource(database=str(self.home.warehouse), connection_config=config)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        self.home.create()

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        publish(self.lake)
