"""One module per command, named after it, with a click `command`. Heavy imports go inside the function."""
