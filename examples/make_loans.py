"""Write loans.csv and new_loans.csv: a simulated loan book, in which few borrowers default."""

from pathlib import Path

import numpy as np
import polars as pl

ROWS = {"loans.csv": 3000, "new_loans.csv": 1500}


def loan_book(n_rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """Debt and late payments raise the risk. So does leaving the income blank."""
    wealth = rng.normal(size=n_rows)
    income = np.exp(3.8 + 0.4 * wealth).round()
    debt_ratio = (0.35 * np.exp(-0.15 * wealth + rng.normal(0, 0.3, n_rows))).round(2)
    years_employed = rng.gamma(2, 3 * np.exp(0.3 * wealth)).round()
    late_payments = rng.poisson(0.4 * np.exp(-0.4 * wealth))
    purpose = rng.choice(["car", "home", "business"], n_rows, p=[0.5, 0.35, 0.15])
    hides_income = rng.random(n_rows) < 0.12

    log_odds = -6.6 + 6 * debt_ratio + 0.9 * late_payments - 0.08 * years_employed
    log_odds += 0.9 * (purpose == "business") + 2.2 * hides_income

    def blanked(values: np.ndarray, is_missing: np.ndarray) -> list[object]:
        return np.where(is_missing, None, values).tolist()

    return pl.DataFrame(
        {
            "purpose": purpose,
            "income": blanked(income.astype(int), hides_income),
            "debt_ratio": blanked(debt_ratio, rng.random(n_rows) < 0.15),
            "years_employed": blanked(years_employed.astype(int), rng.random(n_rows) < 0.1),
            "late_payments": late_payments,
            "defaulted": (rng.logistic(size=n_rows) < log_odds).astype(int),
        }
    )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for name, n_rows in ROWS.items():
        loan_book(n_rows, rng).write_csv(Path(__file__).with_name(name))
