"""Runs pytest on Windows pipes, since Wine cannot duplicate or inspect the Unix pipe that it was started with."""

import os
import subprocess
import sys

if __name__ == "__main__":
    # As on any system, the tests' folders are inside the temporary one, from which an agent may send files.
    os.environ["TEMP"] = os.environ["TMP"] = r"C:\t"
    options = ["-o", r"cache_dir=C:\pytest-cache", r"--basetemp=C:\t\0", "--instafail"]
    command = [sys.executable, "-m", "pytest", *options, *sys.argv[1:]]
    pytest = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    while output := pytest.stdout.read1():
        sys.stdout.buffer.write(output.replace(b"\r\n", b"\n"))
        sys.stdout.buffer.flush()
    sys.exit(pytest.wait())
