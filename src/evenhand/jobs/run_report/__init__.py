"""Writes a stored run as a report, in Markdown, HTML, JSON or JUnit XML."""
