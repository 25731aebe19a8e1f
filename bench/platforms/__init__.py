"""Each platform whole in one folder. The registry finds its knobs, finders and contracts."""
