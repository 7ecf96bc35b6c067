"""HTTP services as targets: `templates.py` makes the request, `target.py` sends it, and `replies.py` reads the rest."""
