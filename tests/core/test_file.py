import pickle

import pytest

from planact import ConfigError, File
from planact.core.data.files import MAX_BYTES, by_name
from support.files import PDF, png


def test_a_file_is_read_from_a_path_or_given_as_bytes(tmp_path):
    (path := tmp_path / "Shot.PNG").write_bytes(png())
    file = File(path)
    assert (file.name, file.media_type, file.data) == ("Shot.PNG", "image/png", png())
    assert file == File(str(path)) == File(bytearray(png()), name="Shot.PNG") == pickle.loads(pickle.dumps(file))


@pytest.mark.parametrize(
    ("data", "name", "media_type"),
    [
        (b"\xff\xd8\xff\xe0", "photo.png", "image/jpeg"),
        (PDF, "download", "application/pdf"),
        (b"a,b", "sales.CSV", "text/csv"),
        (b"# Notes", "notes.md", "text/markdown"),
        (b"?", "thing.unheard", "application/octet-stream"),
    ],
)
def test_the_content_decides_the_type_and_then_the_name(data, name, media_type):
    assert File(data, name).media_type == media_type


@pytest.mark.parametrize(
    "name", ["../../x.png", "/tmp/x.png", r"C:\fakepath\x.png", "..", "", "a\0\r\n.png", "é" * 400 + ".png", "\udcff"]
)
def test_a_name_never_picks_a_path(name, tmp_path):
    saved = File(png(), name).save(tmp_path / "out")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [saved]
    assert (saved.parent, saved.name.isprintable(), saved.read_bytes()) == (tmp_path / "out", True, png())


def test_saving_overwrites_nothing_and_follows_no_link(tmp_path):
    (tmp_path / "a.txt").write_text("mine")
    (tmp_path / "a-1.txt").symlink_to(tmp_path / "elsewhere")
    file = File(b"new", "a.txt")
    assert file.save(tmp_path) == file.save(tmp_path) == tmp_path / "a-2.txt"
    assert ((tmp_path / "a.txt").read_text(), (tmp_path / "elsewhere").exists()) == ("mine", False)


def test_files_with_one_name_are_all_kept_and_the_last_has_the_name():
    files = [File(b"1", "a.txt"), File(b"2", "a-1.txt"), File(b"3", "a.txt"), File(b"3", "a.txt")]
    assert {name: file.data for name, file in by_name(files).items()} == {
        "a-2.txt": b"1",
        "a-1.txt": b"2",
        "a.txt": b"3",
    }


def test_what_cannot_be_a_file_is_refused_with_the_cause(tmp_path):
    with (tmp_path / "huge.bin").open("wb") as stream:
        stream.truncate(MAX_BYTES * 1000)
    for source, cause in [
        (tmp_path / "huge.bin", "huge.bin is larger than 50 MB"),
        (tmp_path / "missing.png", "No such file"),
        (tmp_path, "Is a directory"),
        ("~nobody-at-all/a.png", "No such file"),
        (12, "a path or bytes"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            File(source)
