"""Other people's programs, unchanged, for a few steps on made-up text. Their checkouts are the user's to fetch."""

from __future__ import annotations

import array
import pickle
import random
import re
import shutil
from pathlib import Path
from typing import Callable, NamedTuple

# They print how long their steps took, and what follows from that.
TIMES = re.compile(r"\b(time:?|mfu|ms/batch) +-?[\d.]+")


def write_characters(folder: Path) -> None:
    data, choose = folder / "data/shakespeare_char", random.Random(0)
    data.mkdir(parents=True, exist_ok=True)
    (data / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": 65}))
    for part in "train", "val":
        (data / f"{part}.bin").write_bytes(array.array("H", choose.choices(range(65), k=100_000)).tobytes())


def write_words(folder: Path) -> None:
    data, choose = folder / "words", random.Random(0)
    data.mkdir()
    words = [f"word{number}" for number in range(2000)]
    for part, lines in ("train", 140), ("valid", 20), ("test", 20):
        (data / f"{part}.txt").write_text("".join(" ".join(choose.choices(words, k=24)) + "\n" for _ in range(lines)))


class Public(NamedTuple):
    script: str  # below the folder of checkouts
    arguments: str
    write_data: Callable[[Path], None]

    def copy(self, checkouts: Path, folder: Path) -> Path:
        script = checkouts / self.script
        shutil.copytree(script.parent, folder, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        self.write_data(folder)
        return folder / script.name


FEW_STEPS = "config/train_shakespeare_char.py --max_iters=4 --eval_iters=2"
PUBLIC = {
    "nanogpt_compiled": Public("nanoGPT/train.py", FEW_STEPS, write_characters),
    "nanogpt": Public("nanoGPT/train.py", f"{FEW_STEPS} --compile=False", write_characters),
    "word_model": Public("examples/word_language_model/main.py", "--accel --epochs 1 --data words", write_words),
}
