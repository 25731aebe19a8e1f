"""A module per kind of chart."""
