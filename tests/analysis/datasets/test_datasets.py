import hashlib
import http.server
import io
import os
import shutil
import tarfile
import threading
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest

from v1circuits.analysis.datasets import archives, caltech, download_caltech101, load_dataset
from v1circuits.errors import DataError, LimitError


@pytest.fixture
def forms(class_folder, tmp_path):
    """A small data set, packed in each of the ways that Caltech101 is."""
    folder = shutil.copytree(class_folder, tmp_path / "data" / "caltech" / "101_ObjectCategories")
    (folder / "flat" / "tmp").touch()
    (tmp_path / "unzipped").mkdir()
    tar = tmp_path / "unzipped" / "101_ObjectCategories.tar.gz"
    with tarfile.open(tar, "w:gz") as archive:
        archive.add(folder, folder.name)
    with zipfile.ZipFile(tmp_path / "caltech-101.zip", "w") as archive:
        archive.write(tar, f"caltech-101/{tar.name}")
        archive.writestr(f"__MACOSX/caltech-101/._{tar.name}", "junk")
    return [tmp_path / "caltech-101.zip", tar, tar.parent, folder, folder.parent, tmp_path / "data"]


@pytest.fixture
def server(forms, monkeypatch):
    """A loopback server whose answer the test sets."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    content = forms[0].read_bytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = b"<html>Sign in</html>" if httpd.answer == "page" else content
            self.send_response(404 if httpd.answer == "404" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if httpd.answer == "half" else body)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        monkeypatch.setattr(caltech, "CALTECH_URL", f"http://127.0.0.1:{httpd.server_port}/a.zip")
        monkeypatch.setattr(caltech, "CALTECH_SHA256", hashlib.sha256(content).hexdigest())
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def test_every_form_of_caltech101_is_the_same_data_set(forms, class_folder):
    found = {(data.name, data.fingerprint) for data in map(load_dataset, forms)}
    assert found == {("Caltech101", load_dataset(class_folder).fingerprint)}


def test_a_zip_of_any_folder_of_classes_opens(class_folder, tmp_path):
    zipped = shutil.make_archive(tmp_path / "mine", "zip", class_folder.parent, class_folder.name)
    assert load_dataset(zipped).fingerprint == load_dataset(class_folder).fingerprint


@pytest.mark.parametrize("answer", ["404", "page", "half"])
def test_a_failed_download_leaves_nothing_and_a_retry_works(server, cache, answer):
    server.answer = answer
    with pytest.raises(DataError, match=r"10\.22002/D1\.20086 and put it at .*caltech-101\.zip"):
        load_dataset()
    assert not list(cache.iterdir())
    server.answer = "whole"
    assert len(load_dataset().images) == 18


def test_a_copy_put_in_the_cache_is_used(server, forms, cache):
    server.answer = "404"
    shutil.copy(forms[0], cache)
    assert download_caltech101() == cache / "caltech-101.zip"


@pytest.mark.parametrize("member", ["../outside.png", "a/../../outside.png"])
def test_an_archive_that_points_outside_its_folder_is_refused(tmp_path, cache, member):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member, "x")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(member), io.BytesIO())
    for name in ("a.zip", "a.tar"):
        with pytest.raises(DataError, match="outside its folder"):
            load_dataset(tmp_path / name)
    assert not list((cache / "unpacked").iterdir())


def test_archives_with_links_damage_or_too_much_in_them_are_refused(forms, tmp_path, monkeypatch):
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(link)
    with pytest.raises(DataError, match="link"):
        load_dataset(tmp_path / "a.tar")
    forms[1].write_bytes(forms[1].read_bytes()[:9000])
    with pytest.raises(DataError, match="sound zip or tar"):
        load_dataset(forms[1])
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(LimitError):
        load_dataset(forms[0])


def test_splits_are_disjoint_seeded_and_blind_to_listing_order(class_folder, monkeypatch):
    def chosen(**options):
        data = load_dataset(class_folder)
        return [data.take(part)[0] for part in data.split(3, 2, **options)]

    train, test = chosen()
    assert (len(train), len(test), len({*train, *test})) == (9, 6, 15)
    assert chosen(run=1) != [train, test] != chosen(seed=1)
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: nullcontext(list(scandir(path))[::-1]))
    assert chosen() == [train, test]


def test_too_few_images_or_classes_are_named(class_folder, make_classes, tmp_path):
    with pytest.raises(DataError, match=r"'flat' has too few images \(6\).*needs 31"):
        load_dataset(class_folder).split(30)
    with pytest.raises(DataError, match="a single class, 'cat'"):
        load_dataset(make_classes(tmp_path, ["cat"]))
    with pytest.raises(DataError, match="one subfolder for each class"):
        load_dataset(class_folder / "flat")


def test_the_real_caltech101_splits_as_in_the_article(shared):
    data = load_dataset(shared / "data" / "caltech101")
    train, test = data.split()
    assert (len(data.classes), len(data.images), len(train), len(test)) == (102, 9144, 3060, 2995)
    assert not np.intersect1d(train, test).size
