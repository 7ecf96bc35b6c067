"""Finding why the cases of a stored run failed."""
