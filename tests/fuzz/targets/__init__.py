"""One module for each target.

Each has `seeds()`, which returns valid inputs; `run(data)`, whose result is compared between Pythons by its `repr`;
and `REFUSAL`, the one exception that `run` may raise.
"""

NAMES = ("roster", "envelope", "wire", "task_event", "guard")
