"""The names a study may use, each mapped to the class behind it.

Classes are imported on first use, so that listing names costs nothing.
A study adds its own under `extensions`.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

METHODS = {
    "div": "divcore.methods.div:DIV",
    "div_reference": "divcore.methods.div_reference:DIVReference",
    "ols": "divcore.methods.ols:OLS",
    "2sls": "divcore.methods.two_stage:TwoStageLeastSquares",
    "liml": "divcore.methods.liml:LIML",
    "ujive": "divcore.methods.ujive:UJIVE",
    "control_linear": "divcore.methods.control_linear:ControlLinear",
    "control_spline": "divcore.methods.control_spline:ControlSpline",
    "imbens_newey": "divcore.methods.imbens_newey:ImbensNewey",
    "hsic_x": "divcore.methods.hsic_x:HSICX",
    "deep_gmm": "divcore.methods.deep_gmm:DeepGMM",
    "deep_iv": "divcore.methods.deep_iv:DeepIV",
    "ivqr": "divcore.methods.ivqr:IVQR",
    "dive": "divcore.methods.dive:DIVE",
    "engression": "divcore.methods.engression:Engression",
}

SCENARIOS: dict[str, str] = {
    "binary_outcome": "divcore.scenarios.binary_outcome:BinaryOutcome",
    "clustered": "divcore.scenarios.clustered:Clustered",
    "demand": "divcore.scenarios.demand:Demand",
    "heavy_tails": "divcore.scenarios.heavy_tails:HeavyTails",
    "illustration": "divcore.scenarios.illustration:Illustration",
    "irrelevant_instrument": "divcore.scenarios.irrelevant_instrument:IrrelevantInstrument",
    "many_covariates": "divcore.scenarios.many_covariates:ManyCovariates",
    "mean_design": "divcore.scenarios.mean_design:MeanDesign",
    "quantile_effects": "divcore.scenarios.quantile_effects:QuantileEffects",
    "small_sample": "divcore.scenarios.small_sample:SmallSample",
    "tabcf": "divcore.scenarios.tabcf:TabCF",
    "two_by_two": "divcore.scenarios.two_by_two:TwoByTwo",
    "two_treatments": "divcore.scenarios.two_treatments:TwoTreatments",
    "varying_effect": "divcore.scenarios.varying_effect:VaryingEffect",
    "weak_instrument": "divcore.scenarios.weak_instrument:WeakInstrument",
    "zeros": "divcore.scenarios.zeros:Zeros",
}


def load_class(target: str) -> Any:
    """The class named by `package.module:Class` or by `/absolute/file.py:Class`."""
    source, _, name = target.rpartition(":")
    if not source.endswith(".py"):
        return getattr(importlib.import_module(source), name)
    module_name = f"divcore_extension_{source.encode().hex()}"
    if module_name not in sys.modules:
        # A file's neighbours are importable from it, as they are from a script.
        sys.path.append(str(Path(source).parent))
        # Bytecode would litter the user's folder, which may be a finished run.
        sys.dont_write_bytecode = True
        spec = importlib.util.spec_from_file_location(module_name, source)
        assert spec and spec.loader
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]
            raise
    return getattr(sys.modules[module_name], name)
