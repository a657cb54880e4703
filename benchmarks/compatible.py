"""Interactions, squares and dropout in simulated trials, beside R's mice and smcfcs."""

import shutil
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd

from benchmarks.common import parser, print_table
from benchmarks.compatible_suite import DESIGNS, N_ROWS, TERMS, linear_trial
from uelm import MixtureImputer, pool

N_DRAWS = 5  # the default of both peers
BATCH = 20  # rounds for each start of R, and in each file of the cache
OURS = "uelm", "uelm, not told"
PEERS = "mice", "smcfcs"

# It imputes each round's table, and prints the processor's seconds. The peers keep their defaults.
R_SCRIPT = """
given <- commandArgs(TRUE)
method <- given[2]; family <- given[3]; formula <- given[4]; m <- as.integer(given[5])
suppressMessages({library(survival); library(method, character.only = TRUE)})
impute <- function(table) {
  if (method == "mice") {
    if (family == "coxph") table$hazard <- nelsonaalen(table, days, died)
    used <- make.predictorMatrix(table)
    used[, colnames(used) == "days"] <- 0
    return(complete(mice(table, m = m, predictorMatrix = used, printFlag = FALSE), "all"))
  }
  methods <- unname(ifelse(colSums(is.na(table)) > 0, "norm", ""))
  capture.output(found <- smcfcs(table, family, formula, methods, m = m))
  found$impDatasets
}
tables <- read.csv(given[1])
results <- list()
time <- system.time(for (round in unique(tables$round)) {
  set.seed(round)
  draws <- suppressWarnings(impute(tables[tables$round == round, -1]))
  for (draw in 1:m) results[[length(results) + 1]] <- cbind(round, draw, draws[[draw]])
})
write.csv(do.call(rbind, results), given[1], row.names = FALSE)
cat(time[["user.self"]] + time[["sys.self"]])
"""
R_FAMILIES = {"linear": "lm", "logistic": "logistic", "cox": "coxph", "visits": "lm"}

Draws = dict[int, list[pd.DataFrame]]  # by round


def is_installed(package: str) -> bool:
    ask = ["Rscript", "-e", f"library({package})"]
    return bool(shutil.which("Rscript")) and not subprocess.run(ask, capture_output=True).returncode


def in_r(
    method: str, name: str, tables: dict[int, pd.DataFrame], n_draws: int = N_DRAWS
) -> tuple[Draws, float]:
    """Return a peer's draws and its seconds. mice gets a Cox model's cumulative hazard."""
    formula = DESIGNS[name].arguments.get("analysis", "none")
    with TemporaryDirectory() as folder:
        path = Path(folder, "tables.csv")
        pd.concat(tables, names=["round"]).reset_index("round").to_csv(path, index=False)
        script = Path(folder, "impute.R")
        script.write_text(R_SCRIPT)
        command = ["Rscript", script, path, method, R_FAMILIES[name], formula, str(n_draws)]
        seconds = float(subprocess.check_output(command))
        rounds = pd.read_csv(path).groupby("round")
    draws = {seed: [draw for _, draw in rows.groupby("draw")] for seed, rows in rounds}
    return draws, seconds


def widened(table: pd.DataFrame) -> pd.DataFrame:
    wide = table.pivot(index=["patient", "arm"], columns="visit", values="score")
    return wide.add_prefix("score").reset_index("arm").reset_index(drop=True)


def lengthened(wide: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    return like.assign(score=wide.filter(like="score").to_numpy().ravel())


def ours(table: pd.DataFrame, seed: int, n_draws: int = N_DRAWS, **arguments) -> list[pd.DataFrame]:
    imputer = MixtureImputer(n_estimators=n_draws, random_state=seed, n_jobs=1, **arguments)
    return imputer.fit(table).sample(table, n_draws)


def impute(method: str, name: str, tables: dict[int, pd.DataFrame]) -> Draws:
    """Return each round's draws. A method that is not told of the visits gets them in wide form."""
    if method == "uelm":
        return {
            seed: ours(table, seed, **DESIGNS[name].arguments) for seed, table in tables.items()
        }
    given = {seed: widened(table) for seed, table in tables.items()} if name == "visits" else tables
    if method in PEERS:
        draws, _ = in_r(method, name, given)
    else:
        draws = {seed: ours(table, seed) for seed, table in given.items()}
    if name == "visits":
        return {
            seed: list(map(partial(lengthened, like=tables[seed]), draws[seed])) for seed in draws
        }
    return draws


def judge(method: str, name: str, seeds: range) -> pd.DataFrame:
    """For each round and coefficient, the relative gap to the whole table's, and the coverage."""
    design = DESIGNS[name]
    truth = pd.Series(design.truth)
    made = {seed: design.make(np.random.default_rng(seed)) for seed in seeds}
    draws = impute(method, name, {seed: holed for seed, (_, holed) in made.items()})
    rounds = []
    for seed, (whole, _) in made.items():
        fits = [design.analyse(draw).loc[truth.index] for draw in draws[seed]]
        pooled = pool([fit["estimate"] for fit in fits], [fit["variance"] for fit in fits])
        gaps = pooled.estimate - design.analyse(whole)["estimate"][truth.index]
        is_covered = (pooled.lower <= truth) & (truth <= pooled.upper)
        rounds.append(pd.DataFrame({"bias": gaps / truth, "coverage": is_covered}))
    return pd.concat(rounds)


def all_rounds(method: str, name: str, rounds: range, cache: Path) -> pd.DataFrame:
    """Judge the rounds in batches. A peer's batch is kept in the cache, and is run only once."""
    batches = []
    for start in rounds[::BATCH]:
        seeds = range(start, min(start + BATCH, rounds.stop))
        path = cache / f"{method} {name} {seeds.start}-{seeds.stop}.csv"
        if method in OURS or not path.exists():
            judge(method, name, seeds).to_csv(path)
        batches.append(pd.read_csv(path, index_col=0))
    return pd.concat(batches)


def print_seconds(has_mice: bool) -> None:
    """Time twenty draws of 15 columns, in which all but the outcome and the arm have holes."""
    rng = np.random.default_rng(0)
    _, table = linear_trial(rng)
    others = table[["age"]].to_numpy() + rng.normal(size=(N_ROWS, 11))
    table = table.join(pd.DataFrame(others).add_prefix("other"))
    is_hidden = (rng.random(table.shape) < 0.1) & ~table.columns.isin(["y", "arm", "lab"])
    table = table.mask(is_hidden)
    ours(table, 0, 1, analysis=f"y ~ {TERMS}")  # to warm up
    start = process_time()
    ours(table, 0, 20, analysis=f"y ~ {TERMS}")
    lines = [["uelm", process_time() - start]]
    if has_mice:
        lines.append(["mice", in_r("mice", "linear", {0: table}, 20)[1]])
    print_table(["Twenty draws of 1,000 x 15", "Processor seconds"], lines)


def print_growth() -> None:
    """Time a fit, a best guess and ten draws of 1,000 rows, a tenth of whose cells are holes."""
    rng = np.random.default_rng(0)
    lines = []
    for n_columns in 20, 200:
        table = rng.normal(size=(N_ROWS, 5)) @ rng.normal(size=(5, n_columns))
        table += rng.normal(size=table.shape)
        table[rng.random(table.shape) < 0.1] = np.nan
        start = process_time()
        imputer = MixtureImputer(random_state=0, n_jobs=1).fit(table)
        imputer.transform(table)
        imputer.sample(table, 10)
        lines.append([n_columns, process_time() - start])
    print_table(["Columns", "Processor seconds"], lines)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rounds", type=int, default=200)
    arguments.add_argument("--first-round", type=int, default=0, help="for other simulated tables")
    arguments.add_argument("--methods", nargs="*", choices=[*OURS, *PEERS])
    arguments.add_argument("--designs", nargs="*", choices=DESIGNS, default=list(DESIGNS))
    arguments.add_argument("--seconds", action="store_true", help="time the draws instead")
    given = arguments.parse_args()
    if given.seconds:
        print_seconds(is_installed("mice"))
        print_growth()
        return
    methods = given.methods or [*OURS, *filter(is_installed, PEERS)]
    cache = given.output / "compatible"
    cache.mkdir(parents=True, exist_ok=True)

    seeds = range(given.first_round, given.first_round + given.rounds)

    def lines():
        for name in given.designs:
            for method in methods:
                # smcfcs has no analysis of visits, and wide format has no days.
                if (method, name) == ("smcfcs", "visits") or (name == "days" and method != "uelm"):
                    continue
                for term, found in all_rounds(method, name, seeds, cache).groupby(level=0):
                    bias = f"{found['bias'].mean():+.1%} ± {found['bias'].sem():.1%}"
                    yield [name, term, method, len(found), bias, f"{found['coverage'].mean():.1%}"]

    print_table(["Design", "Term", "Method", "Rounds", "Bias", "Coverage"], lines())


if __name__ == "__main__":
    main()
