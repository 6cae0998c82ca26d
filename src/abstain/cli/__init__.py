"""The `abstain` command. Each file is one command: it parses, calls the library and prints."""

from abstain.cli.app import main

__all__ = ["main"]
