"""The environment in which jobs run under `--sdm conda`.

Snakemake builds it from a copy of its file in another folder, where the relative paths of environment.yml
lead nowhere. So it gets environment.yml with the pins of constraints.txt written out.
"""

from divcore.store.environment import installed_requirements
from divcore.study.loading import TOP_LEVEL
from divcore.study.yaml_io import read_yaml, to_yaml

FILE = "environment.yml"


def pinned_versions() -> dict[str, str]:
    """Of the libraries in that environment. Keys hold these in place of the versions that plan the study."""
    from packaging.utils import canonicalize_name

    lines = (TOP_LEVEL / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = (line.partition("==") for line in lines if not line.startswith("#"))
    return {canonicalize_name(name): version for name, _, version in pins if version}


def environment_text() -> str:
    """Without divcore, since a job runs the one that planned it, and with PyTorch from conda alone."""
    environment, pins = read_yaml(TOP_LEVEL / FILE), pinned_versions()
    libraries = [
        f"{name}=={pins[name]}" for name in installed_requirements() if name in pins.keys() - {"torch"}
    ]
    packages = [package for package in environment["dependencies"] if isinstance(package, str)]
    return to_yaml({"channels": environment["channels"], "dependencies": [*packages, {"pip": libraries}]})
