import numpy as np
import pytest


class Writer:
    """Writes texts in invented words. Each topic has its own words; all share the small ones."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        letters = np.random.default_rng(0).choice(list("abcdefghiklmnoprstuv"), (40, 25, 6))
        self.words = [["".join(word) for word in topic] for topic in letters]

    def texts(self, count, topics=range(1, 21)):
        picks = self.rng.integers(25, size=(count, 9))
        return [
            " ".join(self.words[topic if place % 3 else 0][pick] for place, pick in enumerate(row))
            for topic, row in zip(self.rng.choice(topics, count), picks, strict=True)
        ]


@pytest.fixture
def writer():
    return Writer(seed=1)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALGAP_CACHE", str(tmp_path / "cache"))
