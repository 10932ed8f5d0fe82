"""Looking through folders that a running relay changes meanwhile, where Path.rglob() raises."""
import contextlib
import os
import pathlib


def paths_under(folder):
    return [pathlib.Path(parent, name) for parent, folders, files in os.walk(folder)
            for name in folders + files]


def files_named(folder, name):
    return [path for path in paths_under(folder) if path.name == name]


def files_holding(folder, content):
    def holds(path):
        with contextlib.suppress(FileNotFoundError):
            return path.is_file() and content in path.read_bytes()
        return False

    return list(filter(holds, paths_under(folder)))


def disk_use(folder):
    size = 0
    for path in paths_under(folder):
        with contextlib.suppress(FileNotFoundError):
            size += path.lstat().st_blocks * 512
    return size
