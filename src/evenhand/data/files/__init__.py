"""Reading users' files and frames as rows, and writing rows to files.

Every job reads through `Dataset` or `read_rows`, and writes through `write_rows`. To read a new file format, add it
to `READERS` in formats.py. To write one, add it to `WRITERS` in writing.py.
"""

from evenhand.data.files.reading import Dataset, ReadOptions, Source, read_rows
from evenhand.data.files.rows import Row, Rows
from evenhand.data.files.writing import check_writable, write_rows

__all__ = ["Dataset", "ReadOptions", "Row", "Rows", "Source", "check_writable", "read_rows", "write_rows"]
