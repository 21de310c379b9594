import pytest

from service.files.reader import read_table


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """`read(content)` gives the columns of a file that has no name to go by, as an upload may have."""
    path = tmp_path_factory.mktemp("files") / "upload"

    def columns(content, max_bytes=10**8, **how):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, max_bytes=max_bytes, **how).to_pydict()

    return columns
