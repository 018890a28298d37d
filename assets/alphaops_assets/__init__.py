"""Thin Dagster assets, their checks and jobs, and the command line. Private but for asset keys and commands."""
