"""Users' files and rows: one reader and one writer for every job."""

from evenhand.datasets.reading import Dataset, Reading, Source, read_rows
from evenhand.datasets.rows import Row, Rows
from evenhand.datasets.writing import check_writable, write_rows

__all__ = ["Dataset", "Reading", "Row", "Rows", "Source", "check_writable", "read_rows", "write_rows"]
