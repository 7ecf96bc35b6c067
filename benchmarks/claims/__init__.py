"""Every claim of significance or coverage that evenhand makes, tried on one set of awkward worlds.

python -m benchmarks.claims [CLAIM ...] [--runs N] [--world NAME]

Each other module here with a `CLAIMS` dictionary is run. It maps a name to a function of a world and a random
generator, which draws once, puts the draw through evenhand's own conclusion code, and returns a `Trial`.
"""
