"""Pure conversions between records and the tools' output, tidy CSV and packs."""
