"""YAML in, a validated and immutable Scenario out."""
