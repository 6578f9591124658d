"""The typed graph: its sizes, its construction and its export as ONNX."""
