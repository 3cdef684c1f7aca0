import stat

import pytest

from bayescv.files import replacing


def permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_a_file_keeps_its_permissions_and_its_links(mode, tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(mode)
    link.symlink_to("file")
    with replacing(link) as scratch:
        scratch.write_text("new")
        assert permissions(scratch) == 0o600
    assert (file.read_text(), permissions(file), link.is_symlink()) == ("new", mode, True)


def test_a_new_file_is_as_a_plain_write_makes_it_and_a_failed_write_leaves_it(tmp_path):
    plain, file = tmp_path / "plain", tmp_path / "file"
    plain.write_text("")
    with replacing(file) as scratch:
        scratch.write_text("first")
    with pytest.raises(ZeroDivisionError), replacing(file) as scratch:
        scratch.write_text(str(1 / 0))
    assert (file.read_text(), permissions(file)) == ("first", permissions(plain))
    assert set(tmp_path.iterdir()) == {plain, file}
