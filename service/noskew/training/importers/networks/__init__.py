"""Imports neural networks: Keras files, ONNX files and TensorFlow SavedModels."""
