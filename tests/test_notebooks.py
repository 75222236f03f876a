"""`%memlint` in a real kernel, and `run` and `estimate` on a notebook."""

import json
import re
import textwrap

import pytest
from jupyter_client.manager import run_kernel
from training import SET_UP, confirmed, probe

from memlint.sizes import MIB


@pytest.fixture(scope="module")
def kernel():
    def run(code):
        texts = []
        client.execute_interactive(
            textwrap.dedent(code), timeout=100, output_hook=lambda message: texts.append(message["content"].get("text"))
        )
        return "".join(filter(None, texts))

    with run_kernel() as client:
        run("%load_ext memlint\nimport gc, weakref, torch\nalive = weakref.WeakSet()")
        run("def watched(tensor):\n    alive.add(tensor.untyped_storage())\n    return tensor")
        yield run


def follow(kernel, listing):
    for advice in re.findall(r"(?:free it with|Afterwards): (.*)", listing):
        kernel(advice)
    return int(kernel("print(len(alive))"))


def test_following_the_advice_frees_what_an_exception_pins(kernel):
    kernel("""
        def forward():
            scores = watched(torch.zeros(2**22))
            raise RuntimeError("out of memory")
        forward()
    """)
    listing = kernel("gc.collect()\n%memlint")
    assert "16.0 MiB  the last traceback (`scores` in `forward`)" in listing and kernel("print(len(alive))") == "1\n"
    assert follow(kernel, listing) == 0 and "Nothing" in kernel("%memlint")


def test_each_holder_is_named_and_shared_storage_counts_once(kernel):
    kernel("""
        model = torch.nn.Linear(1024, 1024, bias=False)
        watched(model.weight)
        optimizer = torch.optim.SGD(model.parameters())
        del model
        data = watched(torch.zeros(2**21))
        views = {"head": data[:5]}
        losses = [(watched(torch.ones(2**18)) * torch.ones(1, requires_grad=True)).sum()]
    """)
    kernel("watched(torch.zeros(2**19))")
    listing = kernel("%memlint")
    assert "cpu: 15.0 MiB" in listing and "8.00 MiB  data, views['head']" in listing
    assert "4.00 MiB  optimizer.param_groups[0]['params'][0]" in listing and "losses[0] (its graph)" in listing
    assert re.search(r"2.00 MiB  _, Out\[\d+\]", listing) and kernel("print(len(alive))") == "4\n"
    assert follow(kernel, listing) == 0


def test_a_cell_is_measured(kernel):
    kernel("before = torch.zeros(2**22)")
    said = kernel("%%memlint\nbefore.add_(1)\nkept = (before * 2)[: 2**20].clone()\n")
    assert "took 20.0 MiB at their peak, and 4.00 MiB stays" in said and "20.0 MiB  kept = " in said
    kernel("del before, kept")


def write_notebook(folder, *cells):
    entries = [
        {"cell_type": "markdown", "source": "# A job"},
        *({"cell_type": "code", "source": each} for each in cells),
    ]
    (folder / "job.ipynb").write_text(json.dumps({"cells": entries, "nbformat": 4}))


def test_run_reports_a_notebooks_leaks_by_cell(project):
    summed = "total = 0\nfor (x,) in loader:\n    total += model(x.cuda()).sum()\n"
    hidden = "%%time\nkept = []\nfor (x,) in loader:\n    getattr(kept, 'app' + 'end')(step(x).repeat(1, 64))\n"
    write_notebook(project, "%matplotlib inline\n" + SET_UP, hidden, summed)
    report = probe("run", "job.ipynb").report
    places = [(each["code"], each["path"], each["cell"], each["line"]) for each in confirmed(report)]
    assert ("MEM901", "job.ipynb", 3, 4) in places and ("MEM101", "job.ipynb", 4, 3) in places


def test_estimate_follows_magics_and_does_not_vouch_for_a_program_that_it_did_not_run(project):
    sized = "import os, torch\nkept = torch.ones(int(os.environ['COUNT']), device='cuda')"
    write_notebook(project, "%env COUNT=1048576", sized, "!pip install 'x>=2' >log\n!python train.py\n!cp a b")
    result = probe("estimate", "--gpu", "t4", "job.ipynb").report["estimate"]
    (line,) = result["lines"]
    assert (line["cell"], line["line"], line["bytes"], line["source"][:6]) == (3, 2, 4 * MIB, "kept =")
    assert result["fits"] == "unknown" and "job.ipynb:cell 4:2" in result["unseen"][0]
    assert len(result["unseen"]) == 2 and "job.ipynb:cell 4:3 changes files" in result["unseen"][1]
