"""Saves, renames and deletes in many ways, and reads each change back. It prints how each way went."""

import io
import multiprocessing
import os
import pathlib
import pickle
import shelve
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from multiprocessing import shared_memory

import numpy as np
import torch

WAYS = {"python": [], "native": [], "program": []}
PYTHON = [sys.executable, "-c"]


def way(kind):
    return WAYS[kind].append


def text(path):
    return pathlib.Path(path).read_text()


def save_in_worker(path):
    torch.save(2, path)


@way("python")
def torch_save_and_copy():
    torch.save(1, "old/best.pt")
    shutil.copy2("old/best.pt", "old/last.pt")
    assert torch.load("old/last.pt") == 1


@way("python")
def copy_tree():
    shutil.copytree("old", "backup")
    assert torch.load("backup/best.pt") == 1


@way("python")
def raw_file():
    with io.FileIO("old/raw", "w") as file:
        file.write(b"new")
    assert text("old/raw") == "new"


@way("python")
def numpy_files():
    np.ones(2).tofile("old/array")
    mapped = np.memmap("old/mapped", np.uint8, "r+")
    mapped[0] = ord("n")
    mapped.flush()
    assert np.fromfile("old/array").tolist() == [1, 1] and text("old/mapped") == "nld"


@way("python")
def archives():
    with zipfile.ZipFile("old/archive", "w") as archive:
        archive.writestr("inside", "new")
    shutil.unpack_archive("old/archive", "unpacked", "zip")
    with tarfile.open("old/archive", "w") as archive:
        archive.add("unpacked")
    assert text("unpacked/inside") == "new"


@way("python")
def rename_file_and_folder():
    os.replace("old/renamed", "old/replaced")
    os.rename("folder", "moved")
    assert os.listdir("moved") == ["inside"] and not os.path.exists("folder") and not os.path.exists("old/renamed")


@way("python")
def delete_file_and_tree():
    pathlib.Path("old/deleted").unlink()
    shutil.rmtree("tree")
    assert not os.path.exists("old/deleted") and not os.path.exists("tree/inside")


@way("python")
def truncate_and_change_mode():
    os.truncate("old/truncated", 1)
    os.chmod("old/truncated", 0o600)
    assert text("old/truncated") == "o"


@way("python")
def in_caches_and_shared_memory():
    for folder in (torch.hub.get_dir() + "/checkpoints", os.environ["HF_HOME"] + "/hub", "/dev/shm"):
        os.makedirs(folder, exist_ok=True)
        with open(path := f"{folder}/{os.environ['SHARED_NAME']}", "wb") as file:
            pickle.dump(1, file)
        assert os.path.getsize(path)
    shared_memory.SharedMemory(os.environ["SHARED_NAME"] + "-block", create=True, size=8)


@way("python")
def python_child():
    subprocess.run([*PYTHON, "import os; open('old/child', 'w').write('new'); os.remove('old/by_child')"], check=True)
    assert text("old/child") == "new" and not os.path.exists("old/by_child")


@way("python")
def python_child_with_its_own_environment():
    subprocess.run([*PYTHON, "open('old/bare', 'w').write('new')"], env={}, check=True)
    assert text("old/bare") == "new"


@way("python")
def python_child_of_a_shell():
    pathlib.Path("child.py").write_text("open('old/shell_child', 'w').write('new')")
    os.system(f"{sys.executable} child.py")
    assert text("old/shell_child") == "new"


@way("python")
def workers():
    for method in ("fork", "spawn"):
        worker = multiprocessing.get_context(method).Process(target=save_in_worker, args=[f"old/{method}"])
        worker.start()
        worker.join()
        assert torch.load(f"old/{method}") == 2


@way("python")
def sqlite():
    with sqlite3.connect("old/runs.db") as database:
        database.execute("create table runs (loss)")
    assert os.path.getsize("old/runs.db")


@way("python")
def shelf():
    with shelve.open("old/shelf") as opened:
        opened["loss"] = 1
    with shelve.open("old/shelf") as opened:
        assert opened["loss"] == 1


@way("python")
def safetensors_and_tokenizers():
    import safetensors.torch
    import tokenizers

    os.mkdir("exported")
    safetensors.torch.save_file({"weight": torch.ones(1)}, "old/weights")
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a")).save("exported/tokenizer.json")
    assert safetensors.torch.load_file("old/weights") and tokenizers.Tokenizer.from_file("exported/tokenizer.json")


@way("native")
def hdf5():
    import h5py

    with h5py.File("old/features.h5", "w") as file:
        file["rows"] = [1]
    assert h5py.File("old/features.h5")["rows"][0] == 1


@way("native")
def lightning_database():
    import lmdb

    with lmdb.open("database") as database, database.begin(write=True) as change:
        change.put(b"a", b"new")
    assert lmdb.open("database", readonly=True).begin().get(b"a") == b"new"


@way("native")
def opencv():
    import cv2

    assert cv2.imwrite("old/sample.png", np.zeros((2, 2), np.uint8)) and cv2.imread("old/sample.png") is not None


@way("native")
def arrow():
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), "old/rows.parquet")
    assert len(pyarrow.parquet.read_table("old/rows.parquet")) == 1


@way("program")
def shell_redirect():
    os.system("echo new > old/shell")
    assert text("old/shell") == "new\n"


@way("program")
def copy_move_and_remove():
    subprocess.run("cp job.py old/copied; mv old/moved old/there; rm -r swept", shell=True, check=True)
    assert os.path.exists("old/there") and not os.path.exists("swept")


@way("program")
def c_library():
    import ctypes

    assert ctypes.CDLL(None).unlink(b"old/unlinked") == 0


if __name__ == "__main__":
    for kind in sys.argv[1:]:
        for each in WAYS[kind]:
            try:
                each()
                print("way", kind, each.__name__, "went well")
            except Exception as error:
                print("way", kind, each.__name__, "failed:", repr(error))
