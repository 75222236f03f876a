"""Files as people save them, and files that no one should."""

import json
import os
import resource
import subprocess
import sys
import textwrap

import pytest
from support import LEAKY, write

import memlint

SAVED = {
    "crlf": LEAKY.replace("\n", "\r\n").encode(),
    "cr": LEAKY.replace("\n", "\r").encode(),
    "bom": LEAKY.encode("utf-8-sig"),
    "coding line": LEAKY.replace("import torch", "# coding: cp1252 é\nimport torch")
    .replace("\n\n", "\n", 1)
    .encode("cp1252"),
    "backport codec": LEAKY.replace("import torch\n", "# coding: future_fstrings\nimport torch").encode(),
    "tabs": LEAKY.replace("    ", "\t").encode(),
    "form feed": LEAKY.replace("\n\n", "\n\f\n", 1).encode(),
    "no final newline": LEAKY.rstrip().encode(),
    "trailing blanks": LEAKY.replace("\n", " \t\n").encode(),
    "non-ASCII names": LEAKY.replace("total", "合計").encode(),
    "undecodable comment": LEAKY.replace("import torch", "import torch  # 注释").encode("gbk"),
    "tabs, then spaces": LEAKY.replace("\n        ", "\n" + " " * 9)
    .replace("\n    t", "\n\tt")
    .replace("\n    f", "\n\tf")
    .replace("\n    p", "\n\tp")
    .encode(),
    "newer syntax": (LEAKY + "type Pair[T] = tuple[T, T]\nprint(t'{x!r}', f'{a['b']}')\n").encode(),
}
VALID = [
    "match a:\n    case (n, c) | {'k': n, **c} | A(n, x=(c)): pass",
    "def f[T: int, *U, **P](a: T): pass\nclass A[T](B): pass",
    "(x): int = 5",
    "if a: ((x.y  # why\n)): int; (z[0]): int = 1",
    "\\\nx = 1",
    "if a:\n  \\\n  x = 1\n  y = 2",
    "if a:\n    if b:\n\t\t\t\t\tx\n    y",
    "class A(metaclass=M, *bases): pass",
    "def f():\n    return(a if b else c)or(1or 2)\n    return.5",
    "x = t'{a}' t'b{t'{c}' t'd'}' t'{e:#x}'",
    "x = f'{a for a in b}'",
    "x = (" + "'a'\n" * 7000 + ")",
    "x = a" + " + a * a" * 1400,
]
HOSTILE = {
    "brackets": "x = " + "[" * 50_000 + "]" * 50_000,
    "allowed brackets": "x = " + "[" * 9900 + "]" * 9900 + "; x.backward()",
    "lambdas": "x.backward()\nx = " + "lambda:" * 9900 + "x",
    "lambdas with commas": "x=" + "lambda a,b:" * 300_000 + "x",
    "tight keywords": "x=" + "(a)if(b)else" * 300_000 + " c",
    "sum": "x = 1" + " + 1" * 50_000,
    "calls": "x = f" + ".g()" * 20_000,
    "minuses": "x = " + "-" * 500_000 + "1",
    "large": "x = 1\n" * 7_000_000,
    "nul": "x = 1\0",
    "blocks": "".join(" " * depth + "if x:\n" for depth in range(2500)) + " " * 2500 + "pass",
    "loops": "".join(" " * depth + f"for a{depth} in (p, q):\n" for depth in range(19))
    + " " * 19
    + "t = t + f(x); t.backward()",
    "deepest allowed": "f(" * 240 + "x" + ")" * 240 + ".backward()\nx = y" + " + y" * 9900,
    "elif": "if a:\n    x.backward()\n" + "elif a:\n    x = x + 1\n" * 9900,
}


def notebook(*sources, **metadata):
    return json.dumps({"cells": [{"cell_type": "code", "source": each} for each in sources], "metadata": metadata})


@pytest.mark.parametrize("name", SAVED)
def test_the_way_a_file_is_saved_changes_nothing(project, name):
    write(project, {"données é/a.py": SAVED[name]})
    report = memlint.check(".")
    assert (report.errors, [(each.code, each.line) for each in report.findings]) == ((), [("MEM101", 10)])


@pytest.mark.parametrize("code", VALID, ids=lambda each: each[:30])
def test_whatever_python_accepts_is_checked(project, code):
    write(project, {"a.py": f"{code}\n{LEAKY}", "b.py": code})
    report = memlint.check(".")
    assert (report.errors, [each.line for each in report.findings]) == ((), [code.count("\n") + 11])


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("a.py", "x = 1\nprint 'old'\n", 2, "Python 2"),
        ("a.py", LEAKY.encode("utf-16"), 1, "UTF-16"),
        ("a.py", b"x = 1\ny = '\xe9'\n", 2, "byte 0xe9 is not valid"),
        ("a.py", b"# coding: klingon\n", 1, "unknown encoding"),
        ("a.ipynb", '{\n"cells": [', 2, "not valid JSON"),
        ("a.ipynb", "[]", 1, "no list of cells"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_are_checked(project, name, content, line, cause):
    write(project, {name: content, "b.py": LEAKY})
    report = memlint.check(".")
    (error,) = report.errors
    assert (error.path, error.line, len(report.findings)) == (name, line, 1) and cause in error.message


def test_pipes_and_link_loops_cost_only_themselves(project):
    write(project, {"b.py": LEAKY})
    os.mkfifo("pipe.py")
    os.symlink("loop.py", "loop.py")
    os.symlink(".", "again")
    report = memlint.check(".")
    assert ([each.path for each in report.errors], len(report.findings)) == (["loop.py", "pipe.py"], 1)


def test_notebook_cells_magics_and_outputs(project):
    head, _, body = LEAKY.partition("\n\n\n")
    text = notebook(
        f"!pip install torch\n%cd /content\nfiles = !ls\n{head}", "%%bash\nfor (", "def (", f"%%time\n{body}"
    )
    write(project, {"a.ipynb": text.replace('"metadata": {', '"metadata": {"image": "' + "A" * 5_000_000 + '"')})
    write(project, {"r.ipynb": notebook("x <- c(1", kernelspec={"language": "R"})})
    report = memlint.check(".")
    assert [(each.cell, each.line) for each in report.findings] == [(4, 8)]
    assert [(each.path, each.cell) for each in report.errors] == [("a.ipynb", 3)]


@pytest.mark.parametrize(
    "source",
    [
        "".join(f"{'...' if line[:1] in ' ' else '>>>'} {line}".rstrip() + "\n" for line in LEAKY.splitlines()),
        "".join(f"{'   ...:' if line[:1] in ' ' else 'In [1]:'} {line}\n" for line in LEAKY.splitlines()),
        ">>> " + LEAKY,
        LEAKY.replace("\n\n\n", "\ncd {path}\nrm *.pt\n"),
        LEAKY.replace("\n\n\n", "\n%time for a in b: print(a)\nx['a'][0]?\n"),
        "%%time\n" + textwrap.indent(LEAKY.replace("\n\n", "\n", 1), "  "),
        "%%python\n" + LEAKY.replace("\n\n", "\n", 1),
        "%%writefile $script\n" + LEAKY.replace("\n\n", "\n", 1),
        LEAKY.replace("\n\n\n", "\nenv X=0\nmatplotlib inline\n"),
        LEAKY.replace("\n\n\n", "\ncd ..\ntime x = 1\n"),
        LEAKY.replace("\n\n\n", "\nenv = run if save else ls\nrun -= 1\n"),
        LEAKY.replace("import torch\n\n", "%%writefile src/train.py\nimport torch\n"),
    ],
)
def test_prompts_automagics_and_written_scripts_are_read(project, source):
    write(project, {"A.IPYNB": notebook("x = 1", source)})
    report = memlint.check(".")
    assert (report.errors, [(each.cell, each.line) for each in report.findings]) == ((), [(2, 10)])


def test_a_written_script_is_a_module_that_the_notebook_can_call(project):
    script = "import torch\ndef evaluate(model, loader):\n    model.eval()\n"
    cells = [f"%%writefile engine.py\n{script}", "%%writefile -a engine.py\n"]
    cells[0] += "    for x in loader:\n        print(model(x).argmax())\n"
    cells[1] += "torch.autograd.Variable(torch.ones(1))"
    write(project, {"a.ipynb": notebook("import torch\ntorch.set_grad_enabled(False)", *cells)})
    assert [(each.cell, each.code) for each in memlint.check(".").findings] == [(2, "MEM201"), (3, "MEM203")]
    caller = "import torch, engine\nwith torch.no_grad():\n    engine.evaluate(a, b)"
    write(project, {"a.ipynb": notebook(*cells, caller)})
    assert [each.code for each in memlint.check(".").findings] == ["MEM203"]


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_input_costs_only_its_own_file(project, name):
    write(project, {"a.py": f"import torch\n{HOSTILE[name]}\n", "b.py": LEAKY})
    done = subprocess.run(
        [sys.executable, "-m", "memlint", "check", "--jobs", "1", "--output-format", "json"],
        capture_output=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30)),
    )
    report = json.loads(done.stdout)
    assert done.returncode == 1 and [each["code"] for each in report["findings"] if each["path"] == "b.py"] == [
        "MEM101"
    ]
