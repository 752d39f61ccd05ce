"""One module for each command or group, named after it. A module only parses and renders.

A command's module has a function of the same name. A group's has `SUBCOMMANDS`, its functions by name, and its
docstring is the group's help. Each function takes the `Invocation`, and then its arguments as typer reads them.
"""
