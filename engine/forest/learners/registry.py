"""Each `fit` helper is declared here. This needs no torch, so the server can check lambdas.

A new helper needs a line in `HELPERS`, and a method of that name on `runtime.fit_apply.Fit`,
which applies it to rows. If it learns, the line also names the function that does so. That takes
the `TrainingRows`, the values and the method's options, and returns a dict of tensors. One that
reads the target also returns `out_of_fold`: each training row's value from the other inner folds.
That is used for those rows alone, and is not stored. docs/architecture.md lists the last steps.
"""


class Helper:
    """A helper's `learner` is "module:function" in this package, or empty if it learns nothing.

    One that `predicts` gives a prediction of the target.
    Each of `ranges` gives the least and the greatest value of a learner's whole-number option.
    """

    def __init__(
        self, learner: str = "", predicts: bool = False, **ranges: tuple[int, int]
    ) -> None:
        self.learner, self.predicts, self.ranges = learner, predicts, ranges


HELPERS = {
    "standardise": Helper("numeric:standardise"),
    "standardize": Helper("numeric:standardise"),
    "quantiles": Helper("numeric:quantiles"),
    "rank": Helper("numeric:rank"),
    "spline": Helper("numeric:spline", knots=(1, 256)),
    "landmarks": Helper("numeric:landmarks", count=(1, 10_000)),
    "rbf": Helper("numeric:rbf", count=(1, 4096)),
    "one_hot": Helper("categorical:one_hot", levels=(1, 10_000)),
    "count": Helper("categorical:count"),
    "group_mean": Helper("categorical:group_mean"),
    "target_encode": Helper("categorical:target_encode"),
    "leaves": Helper("trees:random_trees", trees=(1, 2048), depth=(1, 8)),
    "boost": Helper("boosting:boost", predicts=True, depth=(1, 8)),
    "linear": Helper("linear:ridge", predicts=True),
    "kernel": Helper("gaussian_process:gaussian_process", predicts=True, count=(1, 4096)),
    "network": Helper(
        "networks:train_networks", predicts=True, width=(1, 1024), steps=(20, 50_000)
    ),
    "text_linear": Helper("text:linear_model", predicts=True),
    "text_components": Helper("text:components", count=(1, 256)),
    **dict.fromkeys(("text_matches", "text_length"), Helper()),
    "convolve": Helper("rocket:draw_kernels", count=(1, 16_000)),
    "shapelets": Helper("rocket:draw_shapelets", count=(1, 16_000)),
    **dict.fromkeys(("compete", "intervals", "msrf", "stretch", "sorted", "normal"), Helper()),
}


_ENSEMBLES = ("boost", "network")  # These train a model for each part of the inner folds.


def calls(source: str, helper: str) -> bool:
    return f"fit.{helper}(" in source


def trains_an_ensemble(source: str) -> bool:
    return any(calls(source, helper) for helper in _ENSEMBLES)


def check_range(name: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, int) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
