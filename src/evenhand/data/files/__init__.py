"""Users' files and rows: one reader and one writer for every job."""

from evenhand.data.files.reading import Dataset, ReadOptions, Source, read_rows
from evenhand.data.files.rows import Row, Rows
from evenhand.data.files.writing import check_writable, write_rows

__all__ = ["Dataset", "ReadOptions", "Row", "Rows", "Source", "check_writable", "read_rows", "write_rows"]
