"""One module per command, named after it, with a click `command` and a line in `summaries.py`."""
