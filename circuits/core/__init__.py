"""What a circuit is written in: records, formulas, layouts and the GGD."""
