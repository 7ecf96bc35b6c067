"""Is the new version better than the old, and where did it get worse?"""
