"""Raw values and image files into checked float32 tensors."""
