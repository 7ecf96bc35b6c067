"""Showing results on a terminal, in Markdown, on a page or in a notebook.

A result describes itself as a `Section` of blocks, and a thin renderer for each format draws them. The kinds of block,
and the steps to add one, are in sections.py.
"""
