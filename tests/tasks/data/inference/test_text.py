import base64
import hashlib
import uuid

import numpy as np
import pytest

from evogrove.engine.forest.dataset.storage import (
    ABOUT,
    HOLDOUT,
    SEARCH,
    read_run_data,
    write_run_data,
)
from evogrove.engine.forest.runtime.text import texts_of
from evogrove.tasks.data.memory import memory_dataset

ROWS = range(300)
WORDS = "senior junior police fire officer nurse clerk driver manager deputy transit health".split()  # noqa: SIM905
Y = np.random.default_rng(0).normal(size=len(ROWS))


def digest(n):
    return hashlib.md5(str(n).encode()).digest()


def drawn(n, parts, count, between=" "):
    return between.join(np.random.default_rng(n).choice(list(parts), count))


@pytest.mark.parametrize(
    ("write", "kind", "text"),
    [
        (lambda n: drawn(n, WORDS, 12), "id", "words"),
        (lambda n: drawn(n % 200, WORDS, 12), "id", "words"),
        (lambda n: drawn(n, "这家店的菜很好吃服务差", 30, ""), "id", "words"),
        (lambda n: drawn(n, WORDS, 4), "id", "characters"),
        (lambda n: f"{drawn(n, WORDS, 2, '.')}{n}@example.org", "id", "characters"),
        (lambda n: drawn(n % 60, WORDS, 3), "category", "characters"),
        (
            lambda n: drawn(n % 60, ["повар", "врач", "старший", "помощник"], 4),
            "category",
            "characters",
        ),
        (lambda n: drawn(n % 10, WORDS, 3), "category", ""),
        (lambda n: digest(n).hex(), "id", ""),
        (lambda n: str(uuid.UUID(bytes=digest(n))), "id", ""),
        (lambda n: base64.b64encode(digest(n)).decode(), "id", ""),
        (lambda n: drawn(n, "abcdefghijklmnopqrstuvwxyz", 10, ""), "id", ""),
        (lambda n: f"INV-{2020 + n % 3}-{n:05}", "id", ""),
        (lambda n: f"Customer {n}", "id", ""),
        (lambda n: f"订单A{n:05}", "id", ""),
        (lambda n: f"N{n % 90}{drawn(n % 90, 'ABCD', 2, '')}", "category", ""),
    ],
)
def test_words_keep_their_strings_and_ids_do_not(write, kind, text):
    cells = list(map(write, ROWS))
    data = memory_dataset({"a": cells}, Y, False, "table")
    (column,), texts = data.schema.columns, texts_of(data.inputs["a"])
    assert (column.kind, column.text) == (kind, text)
    assert (texts and texts.tolist()) == (cells if text else None)


def test_each_file_holds_the_strings_of_its_own_rows(tmp_path):
    cells = [f"{drawn(n, WORDS, 9)}\n<{n}>" for n in ROWS]
    data = memory_dataset({"a": cells, "n": np.array(ROWS)}, Y, False, "table")
    about = write_run_data(data, None, 0, folder := tmp_path / "data")
    parts = [read_run_data(folder, about, file) for file in (SEARCH, HOLDOUT)]
    for rows in (*parts, parts[0].map(lambda *both: np.concatenate(both)[::-2], parts[1])):
        expected = [cells[int(n)].replace("\n", " ") for n in rows.inputs["n"]]
        assert texts_of(rows.inputs["a"]).tolist() == expected
    readable = (folder / SEARCH).read_bytes() + (folder / ABOUT).read_bytes()
    assert not any(text.encode() in readable for text in texts_of(parts[1].inputs["a"]).tolist())
    assert "officer" not in (folder / ABOUT).read_text()
