"""Imports models of scikit-learn, XGBoost, LightGBM and CatBoost, each as one ONNX graph."""

from importlib import import_module

from sklearn import linear_model


def _import_skl2onnx() -> None:
    """skl2onnx 1.20 imports two classes that scikit-learn 1.10 has dropped, so it is lent them."""
    names = ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor")
    dropped = [name for name in names if not hasattr(linear_model, name)]
    for name in dropped:
        setattr(linear_model, name, type(name, (), {}))
    try:
        import_module("skl2onnx")
    finally:
        for name in dropped:
            delattr(linear_model, name)


_import_skl2onnx()
