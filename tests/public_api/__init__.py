"""Checks that this checkout still offers everything that each release did.

Each module in `sections` observes one part of a program from outside, as a user would, and returns a `Surface`.
`released/VERSION/` holds what the same code observed of that release. The tests observe this checkout and fail on
anything that was lost or newly required. Additions pass.

    pytest tests/public_api -m ""                    # all of it; without -m, only what is quick
    python -m tests.public_api --commit 5c66d44      # take a release's snapshot again

When a test fails, mend the program. Never edit a snapshot. To pin more, extend a section and take the snapshot again.
"""
