"""The detector on Triton Inference Server: its model repository, and its client."""
