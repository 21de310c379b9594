import pytest

pytest.register_assert_rewrite("tests.cluster.frames")


@pytest.fixture(autouse=True, scope="module")
def small_excerpts():
    """So that a few thousand rows are too many to be fitted in memory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("emcore.cluster.glimpse.MOST_ROWS", 1000)
        yield
