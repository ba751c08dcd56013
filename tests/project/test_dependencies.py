"""What is imported is declared, and what is pinned can be installed where the README says."""

import ast
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
USERS_EXTRAS = [extra for extra in PROJECT["optional-dependencies"] if extra != "dev"]
# A model's own library is in the environment of the user who imports the model.
BROUGHT_BY_THE_USER = {"catboost", "lightgbm", "xgboost"}


def imported_packages():
    found = set()
    for path in (ROOT / "service").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                found.add(node.module.partition(".")[0])
    return found - sys.stdlib_module_names - {"noskew"}


def test_every_imported_package_is_declared():
    lines = list(PROJECT["dependencies"])
    for extra in USERS_EXTRAS:
        lines += PROJECT["optional-dependencies"][extra]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    # pysimdjson is not installed on every Python.
    distributions = {"simdjson": ["pysimdjson"], **packages_distributions()}
    undeclared = {
        package
        for package in imported_packages() - BROUGHT_BY_THE_USER
        if declared.isdisjoint(map(canonicalize_name, distributions.get(package, [package])))
    }
    assert undeclared == set()


# The oldest system, and the oldest and newest Python, of each promise in the README.
@pytest.mark.parametrize(
    ("platform", "macos", "python", "extras"),
    [
        ("x86_64-manylinux_2_28", "", "3.11", "all"),
        ("x86_64-manylinux_2_28", "", "3.14", "all"),
        ("aarch64-manylinux_2_28", "", "3.11", "all"),
        ("aarch64-manylinux_2_28", "", "3.14", "all"),
        ("aarch64-apple-darwin", "14.0", "3.14", "all"),
        ("aarch64-apple-darwin", "13.0", "3.11", "all"),
        ("aarch64-apple-darwin", "13.0", "3.13", "all"),
        ("x86_64-apple-darwin", "13.0", "3.11", "files"),  # TensorFlow has no wheel for Intel Macs
        ("x86_64-apple-darwin", "13.0", "3.13", "files"),
    ],
)
@pytest.mark.slow
def test_the_pinned_versions_have_wheels(platform, macos, python, extras):
    command = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "compile",
        "pyproject.toml",
        "--only-binary=:all:",
    ]
    command += ["--constraint", "constraints.txt", "--python", sys.executable]
    command += ["--python-platform", platform, "--python-version", python]
    command += ["--all-extras"] if extras == "all" else ["--extra", extras]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
