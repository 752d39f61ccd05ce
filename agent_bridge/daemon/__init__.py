"""The daemon: one background process for each state folder, which moves its mail and keeps its processes running.

`control` starts and stops it from a command, and `loop` is the process itself. That holds the folder's `residents`,
takes calls through `server`, and watches the other processes with `supervisor`. `kinds` says how each of those is
started, `restore` does that for the supervisor and for `up`, and `listing` describes them for `ps`.
"""
