"""The command line: a thin front end. Commands import their work only when they run."""

from freshctr.cli.app import main

__all__ = ["main"]
