"""The task board and its coordinator, which are built on hidden messages.

A *move* is something that a peer does to a task. `moves` signs it as an *event* and sends it to every peer. At each
peer, `projection` stores the event, `lifecycle` folds the task's events into its state, and `notifications` tells the
agent if it has to act. `board.Tasks` is the public way in.
"""
