"""Users' files: one reader and one writer for every command."""

from evenhand.datasets.labels import read_flag, read_winner
from evenhand.datasets.reading import read_table
from evenhand.datasets.table import Row, Table
from evenhand.datasets.writing import check_writable, write_rows

__all__ = ["Row", "Table", "check_writable", "read_flag", "read_table", "read_winner", "write_rows"]
