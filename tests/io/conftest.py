import pytest


@pytest.fixture
def save(tmp_path):
    """Write text to a file exactly as given, and return its path."""

    def save(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return save
