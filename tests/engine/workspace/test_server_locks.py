import os

from evogrove.engine.workspace.server_locks import ServerLocks


def test_a_server_is_alive_while_it_holds_its_file_and_old_files_are_swept(tmp_path):
    first, second = ServerLocks(tmp_path), ServerLocks(tmp_path)
    (tmp_path / "dead").touch()
    with first.held():
        for path in tmp_path.iterdir():
            os.utime(path, (0, 0))
        with second.held():
            assert {path.name for path in tmp_path.iterdir()} == {first.name, second.name}
            assert second.is_alive(first.name)
    assert not second.is_alive(first.name)
    assert list(tmp_path.iterdir()) == []
