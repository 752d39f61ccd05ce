"""Real sync engines, journals and the real relay service, in one thread, with no socket, disk write or sleep.

A seed decides what each peer does, in which order the engines' jobs run, and which faults strike. `python -m
tests.simulation` runs many seeds, and `--seed N` prints one run step by step.
"""
