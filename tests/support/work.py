"""Work for child processes, in a module that they can import."""

import os
import subprocess
import sys


def tell_where(send):
    print("a line of output")
    return os.getcwd(), os.environ.get("CUDA_VISIBLE_DEVICES")  # noqa: PTH109


def raise_error(error, send):
    raise error


def die(number, send):
    os.kill(os.getpid(), number)


def hog(send):
    """Start a grandchild, and then never let another thread run."""
    grandchild = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    send((os.getpid(), grandchild.pid))
    sum(range(10**13))
