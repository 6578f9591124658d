"""What an evaluation holds: values, the heap, frames, and its plan."""
