"""Turning rows into cases. Every job loads its cases through `loader.Cases`."""
