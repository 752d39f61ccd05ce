"""Runs pytest on Windows pipes, since Wine cannot duplicate or inspect the Unix pipe that it was started with."""

import subprocess
import sys

if __name__ == "__main__":
    command = [sys.executable, "-m", "pytest", "-o", r"cache_dir=C:\pytest-cache", r"--basetemp=C:\t\0", *sys.argv[1:]]
    pytest = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    while output := pytest.stdout.read1():
        sys.stdout.buffer.write(output.replace(b"\r\n", b"\n"))
        sys.stdout.buffer.flush()
    sys.exit(pytest.wait())
