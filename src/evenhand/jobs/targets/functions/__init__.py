"""Users' functions as targets.

`target.py` matches a function's parameters to columns, and calls an object in this process. A function that is given
by name has a process of its own: `process.py` is this side of it, `worker.py` is the other, and `messages.py` is what
passes between them. Both kinds are called by `calling.py`.

A worker imports only those last three, `importing.py` and `errors.py`. They leave out the gateway, so it starts fast.
"""
