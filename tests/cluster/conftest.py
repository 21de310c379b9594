import pytest

pytest.importorskip("distributed")
pytest.register_assert_rewrite("tests.cluster.frames")

from emcore.cluster import glimpse


@pytest.fixture(autouse=True, scope="module")
def small_excerpts():
    """So that a few thousand rows are too many to be fitted in memory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(glimpse, "MOST_ROWS", 1000)
        yield
