"""Users' images. `marking.py` puts a mark in place of each one in a value, once `opening.py` has opened it."""
