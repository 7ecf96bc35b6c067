"""Other tools' layouts, which `--from` names.

A layout turns the records that a tool wrote, in any file format, into rows with evenhand's own fields. To add one,
write a function from `ToolRecords` to `ToolRow`s, and list it in `LAYOUTS` in table.py and in `LayoutName` in
core/defaults.py.
"""
