"""Where a run works, and the files that it is given and returns.

`workplace.py` is what a run uses. `worktrees.py` has the life of a git worktree, and `repository.py` the git commands
for it. `given_files.py` brings files in, `returned_files.py` takes them out, and `folders.py` says where both are kept.
"""
