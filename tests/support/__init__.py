"""A loopback server that speaks the three vendors' APIs."""
