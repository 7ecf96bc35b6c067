"""Sections, and the thin renderers that put them on a terminal, in Markdown, on a page or in a notebook."""
