"""Running the command on a pseudo-terminal."""

import os
import select
import subprocess


def on_terminal(project, *arguments, answers=(), program=None):
    """`answers` are (prompt, reply) pairs. A reply is typed, or called if it is a function.

    Returns the exit code and all that the terminal showed.
    """
    import fcntl
    import pty
    import termios

    ours, theirs = pty.openpty()
    options = {
        "stdin": theirs,
        "stdout": theirs,
        "stderr": theirs,
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
    }
    env = {"TERM": "xterm-256color", "COLUMNS": "60"}
    if program:
        process = subprocess.Popen([*program, *arguments], env=project.world.env | project.env | env, **options)
        project.world.started.append(process)
    else:
        process = project.start(*arguments, env=env, **options)
    os.close(theirs)
    shown, answers = b"", list(answers)
    try:
        while select.select([ours], [], [], 60)[0] and (chunk := os.read(ours, 4096)):
            shown += chunk
            if answers and answers[0][0].encode() in shown:
                reply = answers.pop(0)[1]
                if callable(reply):
                    reply()
                else:
                    os.write(ours, reply.encode() + b"\n")
    except OSError:
        pass  # How Linux says that the other end has closed.
    finally:
        code = process.wait(30)
        os.close(ours)
    return code, shown.decode()
