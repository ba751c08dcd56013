"""Imports models of scikit-learn, XGBoost, LightGBM and CatBoost, each as one ONNX graph."""
