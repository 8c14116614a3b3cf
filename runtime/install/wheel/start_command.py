#!python
"""The `riffle` on the PATH in a wheel without MPI. It becomes the command inside the package.

It does not import the package, which would load numpy. pip fills in the first line.
"""

import os
import signal
import sys
from importlib.metadata import distribution

# Python ignores these two, and the command would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(str(distribution("riffle-loader").locate_file("riffle/bin/riffle")), sys.argv)
