"""Python's object protocols: attributes, operators, instances and iteration."""
