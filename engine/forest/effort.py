"""How much effort learners spend in the search and in the final fit, and what finishing costs."""

FIXED_SECONDS = 1.5  # to start a worker, and to write the files and the report


def members_for(rows: int, final: bool) -> int:
    """Return how many models a costly learner trains. The search can do with rougher ones."""
    if final:
        return 8 if rows <= 6000 else 4 if rows <= 200_000 else 2
    return 4 if rows <= 3000 else 2


def finishing_ratio(searched: int, fits: list[tuple[int, bool]], ensemble: bool) -> float:
    """Return the seconds that finishing takes for each second that the 3 folds spent on a term.

    The folds had `searched` rows. `fits` gives the rows of each fit at the end, and whether it is
    final. An `ensemble` trains several models, each without a share of the rows.
    """

    def work(rows: int, final: bool) -> int:
        return rows * (members_for(rows, final) - 1 if ensemble else 1)

    # More rows also earn more rounds of training.
    return 1.2 * sum(work(*fit) for fit in fits) / (2 * work(searched, final=False))
