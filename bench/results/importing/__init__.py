"""Takes in what users already have: finds and decodes the files, reads them, and makes runs of them."""
