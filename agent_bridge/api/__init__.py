"""The API: all that a front end may call.

`Bridge` is exported, and stays compatible from release to release. `Project` and `LocalPeer` add what only this
program's own front ends need, such as approvals and diagnostics, and may change with them. None of them hands out a
mailbox, a journal or a peer's folder.
"""
