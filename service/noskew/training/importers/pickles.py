"""Opens the user's pickles, including those of an older scikit-learn."""

import re
import sys
import warnings
from collections import UserList
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn._loss import _loss
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import _column_transformer
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression

from noskew.errors import NoskewError
from noskew.progress import say


def _calibrates_logits(version: str) -> bool:
    """Since 1.10, a calibrator is given probabilities rather than decisions, and as logits."""
    return [int(part) for part in re.findall(r"\d+", version)[:2]] >= [1, 10]


CALIBRATES_LOGITS = _calibrates_logits(sklearn.__version__)
_OWN_CODE = "noskew serves only what the libraries' own classes do, so do that step in the client"


class _RemainderColsList(UserList[Any]):
    """scikit-learn 1.5 and 1.6 kept a ColumnTransformer's remaining columns in a list like this."""


def load(path: Path) -> Any:
    path.open("rb").close()  # so that a missing or unreadable file is reported as that
    vars(_column_transformer).setdefault("_RemainderColsList", _RemainderColsList)
    sys.modules.setdefault("_loss", _loss)  # as 1.6 names the module of a boosted model's loss
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            loaded = joblib.load(path)
        except Exception as error:  # a pickle can raise anything
            raise NoskewError(f"{path} {_why_unreadable(error, caught)}") from None
    saved = _saved_version(caught)
    if saved:
        say(
            f"{path} was saved by scikit-learn {saved}; the parity check compares with what "
            f"{sklearn.__version__} makes of it"
        )
        _upgrade(loaded, saved, set())
    return loaded


def _saved_version(caught: list[warnings.WarningMessage]) -> str | None:
    """The scikit-learn that made the pickle, if it is another than this one."""
    for warning in caught:
        if isinstance(warning.message, InconsistentVersionWarning):
            return str(warning.message.original_sklearn_version)
    return None


def _why_unreadable(error: Exception, caught: list[warnings.WarningMessage]) -> str:
    reason = f"{type(error).__name__}: {str(error)[:200]}"
    if isinstance(error, AttributeError) and "'__main__'" in reason:
        name = next(x for x in re.findall(r"'([\w.]+)'", str(error)) if x != "__main__")
        return f"holds your own class or function {name}: {_OWN_CODE}"
    module = (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
    if module and not module.startswith("sklearn."):
        return f"needs the module {module}: install it. If it is your own code: {_OWN_CODE}"
    saved = _saved_version(caught)
    if saved or "sklearn" in reason:
        return (
            f"was saved by scikit-learn {saved or 'of another version'}, and {sklearn.__version__} "
            f"cannot open it ({reason}): install that version, or call noskew.publish beside it"
        )
    return f"cannot be opened as a joblib or pickle file: {reason}"


def _upgrade(value: Any, saved: str, seen: set[int]) -> None:
    """Give every imputer in it the attribute that later versions need to transform."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, SimpleImputer) and hasattr(value, "_fit_dtype"):
        vars(value).setdefault("_fill_dtype", value._fit_dtype)
    has_changed = isinstance(value, LogisticRegression) and _has_lost_its_formula(value)
    if isinstance(value, CalibratedClassifierCV):
        has_changed = _calibrates_logits(saved) != CALIBRATES_LOGITS
    if has_changed:
        raise NoskewError(
            f"scikit-learn {sklearn.__version__} gives other probabilities than {saved} did for "
            f"this {type(value).__name__}: import it with {saved} installed"
        )
    if hasattr(value, "get_params"):
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        for part in value:
            _upgrade(part, saved, seen)


def _has_lost_its_formula(model: Any) -> bool:
    """Since 1.8, two classes always get a sigmoid, and more a softmax. Before, it was a choice."""
    choice = vars(model).get("multi_class")
    if choice is None or "multi_class" in LogisticRegression().get_params():
        return False
    if len(getattr(model, "classes_", ())) <= 2:
        return bool(choice == "multinomial")
    return bool(choice == "ovr" or (choice != "multinomial" and model.solver == "liblinear"))
