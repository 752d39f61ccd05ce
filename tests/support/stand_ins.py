"""Programs of a few lines of Python, which stand in for others on every system."""

import sys

from agent_bridge.presentation import shell


def program(path, code):
    """Make a program that is found on PATH by its name. On Windows it is a batch file, as npm's are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform != "win32":
        path.write_text(f"#!{sys.executable} -I\n{code}", encoding="utf-8")
        path.chmod(0o755)
        return path
    path.with_suffix(".py").write_text(code, encoding="utf-8")
    path.with_suffix(".cmd").write_text(f'@"{sys.executable}" -I "%~dp0{path.name}.py" %*\n')
    return path.with_suffix(".cmd")


def shell_line(script, code):
    """Return a line for the system's shell that runs the code, which is saved at `script`."""
    script.write_text(code, encoding="utf-8")
    return shell.join([sys.executable, "-I", str(script)])
