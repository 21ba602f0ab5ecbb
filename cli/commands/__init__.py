"""Each module here defines the subcommand of its name, as a function of that name.

`evogrove --help` imports them all, so each imports slow libraries only when it runs.
"""
