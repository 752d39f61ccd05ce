"""One module for each kind of supervised process. `table` lists them, and `process` says what each has to provide.

The daemon loads them all and only watches, so each imports what it takes to start a process where it does so.
"""
