"""What every layer speaks of: records, metrics, errors, quantities and CPU sets."""
