"""This package is the `evogrove` command.

`main` is the entry point, `commands` has a module for each subcommand, and the other modules hold
what several subcommands share.
"""
