"""Turns hand-written recurrent cells into ONNX's recurrent operators."""
