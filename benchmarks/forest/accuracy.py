"""Error and time of the search with no LLM, beside its peers, on the same splits.

DATA holds tables/*.csv and messy/*.csv, whose last column is the target, and series/*_TRAIN.* with
*_TEST.*. scikit-learn's own sets are added. The error on the test rows is RMSE, 1 - AUC or log loss
for a table, and 1 - accuracy for series. `quarter` is the search in a quarter of the time.
"""

import json
import tempfile
import time
from pathlib import Path

import click
import pandas as pd
from accuracy_methods import METHODS
from accuracy_sets import splits


def show(kind: str, results: pd.DataFrame) -> None:
    def by_set(column: str) -> pd.DataFrame:
        table = results.pivot_table(column, "set", "method")
        return table[[method for method in METHODS[kind] if method in table]]

    errors = by_set("error")
    print(f"\n{kind}: error\n{errors.to_string(float_format='{:.4g}'.format, na_rep='-')}")
    print(f"\n{kind}: seconds\n{by_set('seconds').round(1).to_string(na_rep='-')}")
    reference = errors.iloc[:, 0]
    print(f"\n{kind}: error as a ratio to {reference.name}'s, over the sets that both ran")
    for method, own in errors.iloc[:, 1:].items():
        both = own.notna() & reference.notna()
        ratios = (own[both] / reference[both]).fillna(1)
        means = own[both].mean() / reference[both].mean()
        middle = f"median {ratios.median():.3f}" if kind == "tables" else f"of means {means:.3f}"
        print(f"{method:12} {middle}  worst {ratios.max():.2f} ({ratios.idxmax()})")
    for method in errors.columns.drop("evogrove") if "evogrove" in errors else ():
        lead = (errors[method] - errors["evogrove"]).dropna()
        print(f"evogrove against {method}: {(lead > 0).sum()} won, {(lead < 0).sum()} lost")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seconds", default=60.0, show_default=True, help="For a search or a peer.")
@click.option("--splits", "repeats", default=3, show_default=True, help="Of a small table.")
@click.option("--sets", default="", help="Only these, with commas between.")
@click.option("--methods", default="", help="Only these, with commas between.")
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file that keeps each result, so that a run can be stopped and taken up again.",
)
def main(
    data: Path, seconds: float, repeats: int, sets: str, methods: str, record: Path | None
) -> None:
    rows = (
        list(map(json.loads, record.read_text().splitlines())) if record and record.exists() else []
    )
    done = {(row["set"], row["split"], row["method"]) for row in rows}
    with tempfile.TemporaryDirectory() as scratch:
        for split in splits(data.resolve(), repeats, Path(scratch)):
            for name, method in METHODS[split.kind].items():
                wanted = all(
                    not names or one in names.split(",")
                    for names, one in ((sets, split.name), (methods, name))
                )
                if not wanted or (split.name, split.index, name) in done:
                    continue
                started = time.perf_counter()
                if (predicted := method(split, seconds)) is None:
                    continue
                row = {"kind": split.kind, "set": split.name, "split": split.index, "method": name}
                row |= {"seconds": time.perf_counter() - started, "error": split.error(predicted)}
                rows.append(row)
                click.echo(json.dumps(row), err=True)
                if record:
                    with record.open("a") as file:
                        print(json.dumps(row), file=file)
    for kind, results in pd.DataFrame(rows).groupby("kind"):
        show(str(kind), results)
        if kind == "series" and (path := data / "series/published_errors.csv").exists():
            own = results.pivot_table("error", "set", "method")
            both = own.join(pd.read_csv(path, index_col=0), how="inner")
            print(f"\nMean error on {len(both)} published sets\n{both.mean().round(4)}")


if __name__ == "__main__":
    main()
