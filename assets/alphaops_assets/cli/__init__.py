"""The command line. Commands import what they need when they run, so those that only read start quickly."""

import sys

from alphaops.errors import BadInput
from alphaops_assets.cli.commands import app
from alphaops_assets.cli.terminal import Failed, complain


def main() -> None:
    try:
        app()
    except BadInput as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except (Failed, OSError) as error:
        complain(f"Failed: {error}")
        sys.exit(1)
