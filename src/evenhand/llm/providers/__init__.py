"""The hosted APIs and the local models. Each is a `core.calls.Provider`, and `vendors.py` lists them."""
