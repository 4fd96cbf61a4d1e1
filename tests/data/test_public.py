import functools
import hashlib
import http.server
import threading

import pytest

from divcore.data import public
from divcore.data.public import PublicFile, cache_folder, public_file
from divcore.errors import InputError

CONTENT = b"hello world\n"
SHA256 = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
# What `git hash-object` prints for that content.
GIT_BLOB = "git-blob:3b18e512dba79e4c8300dd08aeb37f8e728b8dad"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A file on a loopback server, its address, and no copy anywhere else."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("DIVCORE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("DIVCORE_OFFLINE", raising=False)
    (tmp_path / "a.csv").write_bytes(CONTENT)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path / "a.csv", f"http://127.0.0.1:{server.server_port}/a.csv"
        server.shutdown()


@pytest.mark.parametrize("checksum", [SHA256, GIT_BLOB])
def test_a_download_is_cached_and_a_damaged_copy_replaced(served, checksum):
    source, address = served
    file = PublicFile("set/a.csv", checksum, address)
    assert file.find() is None
    file.fetch().write_bytes(b"damaged")
    assert file.fetch().read_bytes() == CONTENT
    source.unlink()
    assert file.fetch() == cache_folder() / "set/a.csv"


@pytest.mark.parametrize("checksum", [SHA256, GIT_BLOB])
@pytest.mark.parametrize("content", [CONTENT[:-1], CONTENT.upper()])
def test_a_truncated_or_altered_download_is_never_cached(served, checksum, content):
    source, address = served
    source.write_bytes(content)
    with pytest.raises(InputError, match="truncated or altered"):
        PublicFile("a.csv", checksum, address).fetch()
    assert list(cache_folder().iterdir()) == []


def test_without_a_download_the_message_says_which_file_goes_where(served, monkeypatch):
    _, address = served
    with pytest.raises(InputError, match=r"failed.*\$DIVCORE_DATA/set/a\.csv"):
        PublicFile("set/a.csv", SHA256, f"{address}.gone").fetch()
    monkeypatch.setenv("DIVCORE_OFFLINE", "1")
    with pytest.raises(InputError, match="DIVCORE_OFFLINE forbids"):
        PublicFile("set/a.csv", SHA256, address).fetch()


def test_the_data_folder_comes_first_and_is_verified(served, tmp_path):
    file, copy = PublicFile("a.csv", SHA256, served[1]), tmp_path / "data" / "a.csv"
    copy.parent.mkdir()
    copy.write_bytes(CONTENT)
    assert file.fetch() == copy
    copy.write_bytes(b"edited")
    with pytest.raises(InputError, match="does not have the checksum"):
        file.fetch()


def test_names_lead_to_pinned_addresses():
    file = public_file("div-paper/sec6.2/dataset_rpe1.csv")
    assert file.address.endswith("/DIV/73750265969be58df8e223bad4a19c456cc3ea44/data/sec6.2/dataset_rpe1.csv")
    with pytest.raises(InputError, match=r"Did you mean 'maketable4\.dta'"):
        public_file("../maketable4.dta")


def test_every_local_copy_has_its_pinned_checksum(public_data):
    present = [name for name in public._checksums() if (public_data / name).is_file()]
    assert present
    assert [name for name in present if not public_file(name).matches(public_data / name)] == []
