"""What the tests and the benchmarks share: a loopback server for the vendors' APIs, a browser and public data."""
