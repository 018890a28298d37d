"""Hands this process over to Dagster's UI."""

import os
import sys

from alphaops_assets.cli.terminal import complain
from alphaops_resources.home import HOME_VARIABLE, WORKSPACE_FILE, Home
from alphaops_resources.manifest import read_manifest


def serve(home: Home, port: int) -> None:
    read_manifest(home)
    home.create()
    complain(f"Starting Dagster for {home.path} at http://127.0.0.1:{port} (Ctrl-C stops it)")
    environment = os.environ | {HOME_VARIABLE: str(home.path), "DAGSTER_HOME": str(home.dagster)}
    environment.setdefault("PYTHONWARNINGS", "ignore:Function `dev_command` is superseded")
    # Dagster warns if the working folder has a dagster.yaml other than its own.
    os.chdir(home.dagster)
    arguments = ["dev", "--workspace", str(WORKSPACE_FILE), "--host", "127.0.0.1", "--port", str(port)]
    os.execve(sys.executable, [sys.executable, "-m", "dagster", *arguments], environment)
