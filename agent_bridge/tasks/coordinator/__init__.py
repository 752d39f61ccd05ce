"""The coordinator: an observer that routes tasks and checks on the peers. It runs no command and needs no model.

`daemon` is its process, `cycle` one pass of its work, and `control` the way to it from a command.
"""
