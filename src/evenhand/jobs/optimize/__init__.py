"""The search for better prompts, which `@optimize` adds to a function.

Start with `decorator.py` for what users call, `job.py` for the job from end to end, and `search.py` for what the
optimisers share. Each optimiser has a module of its own.
"""
