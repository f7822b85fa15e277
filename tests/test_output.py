import pytest

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.output import write_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def chunks():
        yield b"new"
        raise OSError(28, "No space left on device")

    path = tmp_path / "page.html"
    write_whole(path, [b"ol", b"d"])
    with pytest.raises(InvalidArgument, match=r"page\.html: No space left"):
        write_whole(path, chunks())
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_a_link_is_written_through(tmp_path):
    link, target = tmp_path / "link", tmp_path / "target"
    link.symlink_to(target)
    write_whole(link, [b"text"])
    assert link.is_symlink() and target.read_bytes() == b"text"
