"""A model as one ONNX graph from raw columns to probabilities, for callers without Python."""
