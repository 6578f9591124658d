"""Rules that look at a node and its operands."""
