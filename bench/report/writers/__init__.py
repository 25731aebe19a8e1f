"""A module per format that a report or a table is written in."""

MARK = "bench report"  # in each file, so that a later report knows what it may replace
