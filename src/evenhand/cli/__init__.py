"""Implements the command line, which parses arguments and prints. The work is done in the layers below.

The docstring of a command's function is its help text.
"""
