"""Every Python process that a test starts runs this first. The cycle collector would take a third of its time."""

import atexit
import gc
import sys

gc.set_threshold(50_000)

# A user's program and the command keep their last collection, as tests look at what they flush and print on exit.
if {"pytest", "--multiprocessing-fork"} & set(sys.orig_argv):
    atexit.register(gc.freeze)
