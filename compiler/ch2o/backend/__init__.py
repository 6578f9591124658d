"""From a finished graph to an ONNX file that onnxruntime runs rightly."""
