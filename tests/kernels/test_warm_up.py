"""In a process of its own, since any other test would have loaded kernels already."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPT = """
import importlib, json, pkgutil, sys, warnings
from pathlib import Path
import joblib, numpy as np, uelm
from numba.core.dispatcher import Dispatcher
from uelm.cli import main

def kernels():
    n_signatures = {}
    for module in pkgutil.walk_packages(uelm.__path__, "uelm."):
        for member in vars(importlib.import_module(module.name)).values():
            if isinstance(member, Dispatcher) and "forceinline" not in member.targetoptions:
                n_signatures[f"{member.__module__}.{member.__name__}"] = len(member.signatures)
    return n_signatures

assert main(["warmup"]) == 0
warm, folder = kernels(), Path(sys.argv[1])
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
X = np.asfortranarray(uelm.ampute(rng.normal(size=(300, 4)), 0.2, random_state=0), np.float32)
X.flags.writeable, y = False, np.nan_to_num(X).sum(axis=1)
for model, target in (
    (uelm.UELMRegressor(n_estimators=2), np.exp(y)),
    (uelm.UELMRegressor("fast", activation="relu", expectation="unscented"), np.c_[y, -y]),
    (uelm.UELMClassifier("fast"), np.digitize(y, [-1, 1])),
    (uelm.UELMClassifier("paper", n_components=2), y > 0),
):
    joblib.dump(model.fit(X, target), folder / "model")
    mapped = joblib.load(folder / "model", mmap_mode="r")
    for method in "predict", "explain", "value_of_measuring", "check":
        getattr(mapped, method)(X[:2])
    del mapped
uelm.UELMRegressor("fast").fit(X[:, :1], np.isnan(X[:, 0]) + y).predict(X[:1, :1])
uelm.MixtureImputer(bounds={0: (-9, 9)}).fit(X).sample(X, 2)
uelm.IncompleteGaussianMixture(2).fit(X).score(X)
model = str(folder / "m.uelm")
assert main(["fit", "examples/sensors.csv", "--target", "yield", "-o", model]) == 0
assert main(["predict", model, "examples/today.csv", "--interval", "0.9", "--suggest"]) == 0
(folder / "kernels.json").write_text(json.dumps([warm, kernels()]))
"""


def test_it_reaches_every_kernel_and_later_work_needs_no_other(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], cwd=ROOT, check=True)
    warm, later = json.loads((tmp_path / "kernels.json").read_text())
    assert len(warm) > 25
    within_others = {"uelm.logs.kalman._dot"}
    assert {name for name, count in warm.items() if not count} <= within_others
    assert later == warm
