"""Pure parsers: a tool's output in, values out."""
