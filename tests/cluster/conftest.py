import pytest

pytest.importorskip("distributed")

from emcore.cluster import glimpse


@pytest.fixture(autouse=True)
def small_excerpts(monkeypatch):
    """So that a few thousand rows are too many to be fitted in memory."""
    monkeypatch.setattr(glimpse, "MOST_ROWS", 1000)
