"""Fixes keep a program's results, stop its leak, and touch nothing else."""

import json
import os
import textwrap

import pytest
import torch
from support import CASES, CLEAN, LEAKY, MARKER, files_of, run_cli, write

import memlint
from memlint.engine.config import Configuration, Overrides
from memlint.engine.fixing import Fixer
from memlint.engine.session import Session

SET_UP = """\
from torch import get_default_device, manual_seed, nn, optim, randn, stack
from torch.autograd import Variable
manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4)).to(get_default_device())
optimizer = optim.SGD(model.parameters(), lr=0.1)
criterion = nn.MSELoss()
batches = [(randn(5, 4), randn(5, 4)) for _ in range(6)]
"""
STEP = (
    "for x, y in batches:\n    out = model(x)\n    loss = criterion(out, y)\n    optimizer.zero_grad()\n    "
    "loss.backward()\n    optimizer.step()\n"
)
TRAPS = {
    "a total that is printed": f"total = 0\n{STEP}    total += loss\nresult = float(total)\n",
    "a total that later gets item": f"total = 0\n{STEP}    total += 2 * loss\nresult = total.item()\n",
    "a list that is stacked": f"total = []\n{STEP}    total.append(loss)\nresult = stack(total).tolist()\n",
    "a total that is no scalar": (
        f"total = 0\n{STEP}    total = total + (out - y).abs().sum(0)\nresult = total.tolist()\n"
    ),
    "a record": (
        f"total = []\n{STEP}    total.append({{'loss': loss, 'size': len(x)}})\nresult = total[2]['loss'].item()\n"
    ),
    "a Variable that detaches": f"{STEP.replace('model(x)', 'model(Variable(model[2](model[0](x))))')}result = 0\n",
    "a Variable whose grad is read": """
        x = Variable(batches[0][0], requires_grad=True)
        model(x).sum().backward()
        result = x.grad.sum().item() + batches[0][0].requires_grad
    """,
    "an evaluation that calls backward in a helper": """
        def attack(x, y):
            x = x.clone().requires_grad_()
            criterion(model(x), y).backward()
            return x.detach() + x.grad.sign()

        def evaluate():
            model.eval()
            errors = []
            for x, y in batches:
                nudged = attack(x, y)
                out = model(nudged)
                errors.append(criterion(out, y).item())
            return errors

        result = evaluate()
    """,
    "an evaluation that takes its attack from a table": """
        def evaluate(model, settings):
            model.eval()
            errors = []
            for x, y in batches:
                x = x + settings["perturb"](**{**settings["given"], "x": x})
                out = model(x)
                errors.append(criterion(out, y).item())
            return errors

        nudge = eval("lambda net, x: net(x).sum().backward() or 0")
        result = evaluate(model, eval("dict(perturb=nudge, given=dict(net=model))"))
    """,
    "a generator": """
        def predictions():
            model.eval()
            for x, _ in batches:
                yield model(x).argmax(1)

        result = []
        for guess in predictions():
            model(batches[0][0]).sum().backward()
            result.append(guess.sum().item())
    """,
    "a file with no import torch, and a multi-line string": '''
        model.eval()
        result = []
        for x, y in batches:
            text = """a
          b"""
            result.append(criterion(model(x), y).item() + len(text))
    ''',
}


def fix(path, unsafe=True):
    session = Session(Configuration(Overrides()))
    session.check_paths([path])
    fixer = Fixer(session, unsafe=unsafe)
    written = fixer.write(fixer.fix())
    assert not fixer.refusals
    return written


def results_of(text):
    namespace = {}
    exec(text, namespace)
    return namespace, [each.tolist() for each in namespace["model"].parameters()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TRAPS)
def test_results_are_the_same_and_no_graph_is_kept(project, name):
    script = project / "job.py"
    script.write_text(before := SET_UP + textwrap.dedent(TRAPS[name]))
    assert fix(script)
    (old, old_weights), (new, new_weights) = results_of(before), results_of(script.read_text())
    assert new["result"] == pytest.approx(old["result"]) and new_weights == old_weights
    assert not any(getattr(each, "requires_grad", False) for each in torch.utils._pytree.tree_leaves(new.get("total")))
    assert all(each.severity == "note" for each in memlint.check(script).findings)


@pytest.mark.parametrize("case", [each for each in CASES if each.stem.endswith("_bad")], ids=lambda case: case.stem)
def test_every_fix_parses_and_converges(project, case):
    write(project, {path: MARKER.sub("", text) for path, text in files_of(case).items()})
    for draft in fix(project):
        compile(draft.after, draft.path.name, "exec")
    assert not any(each.fix for each in memlint.check(".").findings)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: ("# coding: latin-1\n# \xe9\n" + text.replace("\n", "\r")).encode("latin-1"),
        lambda text: (text.replace("    ", "\t").replace("def ", "\fdef ") + "  \n \t").encode(),
        lambda text: text.replace("total +=", "'😀\u2028'; total +=").rstrip().encode(),
    ],
)
def test_every_other_byte_stays(project, saved):
    real, link = project / "real.txt", project / "link.py"
    real.write_bytes(saved(LEAKY))
    real.chmod(0o750)
    link.symlink_to(real)
    fix(link, unsafe=False)
    assert real.read_bytes() == saved(CLEAN)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o750 and len(os.listdir(project)) == 3


def test_a_file_that_changed_meanwhile_is_left_alone(project):
    write(project, {"a.py": LEAKY})
    session = Session(Configuration(Overrides()))
    session.check_paths([project])
    fixer = Fixer(session, unsafe=False)
    drafts = fixer.fix()
    write(project, {"a.py": "# newer\n" + LEAKY})
    assert fixer.write(drafts) == [] and "changed" in fixer.refusals[project / "a.py"]
    assert (project / "a.py").read_text().startswith("# newer") and session.report().findings


def test_the_import_goes_with_the_last_use_unless_another_file_may_take_it(project):
    old = "import torch\nfrom torch.autograd import Variable, grad\n\nx = torch.ones(1, requires_grad=True)\n"
    old += "a = Variable(Variable(x))\nb = Variable(x + 1)\n"
    write(project, {"own.py": old, "shared.py": old, "user.py": "from shared import *\n"})
    fix(project, unsafe=False)
    new = old.replace("Variable(Variable(x))", "x.detach()").replace("Variable(x + 1)", "(x + 1).detach()")
    assert (project / "shared.py").read_text() == new
    assert (project / "own.py").read_text() == new.replace("Variable, ", "")


def test_diff_writes_nothing_and_unsafe_fixes_wait_for_their_flag(project):
    text = LEAKY.replace("backward()", "backward(retain_graph=True)").replace("+= loss", "+= loss.item()")
    write(project, {"a.py": text})
    assert run_cli("check", "--diff").returncode == 0
    done = run_cli("check", "--diff", "--unsafe-fixes")
    assert done.returncode == 1 and "+        loss.backward()\n" in done.out
    assert run_cli("check", "--fix").returncode == 1 and (project / "a.py").read_text() == text
    assert run_cli("check", "--fix", "--unsafe-fixes").returncode == 0 and (project / "a.py").read_text() == CLEAN


@pytest.mark.parametrize("style", [{"indent": 1, "ensure_ascii": False}, {"separators": (",", ":")}])
@pytest.mark.parametrize("source_of", [str, lambda text: text.splitlines(keepends=True)])
def test_a_notebook_changes_only_in_the_source_of_its_cell(project, style, source_of):
    def notebook(code):
        cells = [
            {"cell_type": "markdown", "source": "é total += loss"},
            {"cell_type": "code", "source": source_of(f"%%time\n# é\n{code}")},
        ]
        return json.dumps({"cells": cells, "metadata": {"scale": 1.0}}, **style).replace("1.0}", "1.00}").encode()

    write(project, {"a.ipynb": notebook(LEAKY)})
    fix(project, unsafe=False)
    assert (project / "a.ipynb").read_bytes() == notebook(CLEAN)


@pytest.mark.parametrize(
    "call", ["tool.fit(x)", "tool.perturb(x)", "tool(x, y)", "tool.run(model, x)", "sharpen(x) if 0 else x"]
)
def test_the_fix_leaves_grad_on_for_a_call_that_may_need_it(call):
    source = f"""import torch
def sharpen(x):
    x.sum().backward()
def evaluate(model, loader, tool):
    model.eval()
    for x, y in loader:
        print(model(x).argmax(1))
        print(model({call}).argmax(1))
"""
    (finding,) = memlint.check_source(source).findings
    assert {edit.line for edit in finding.fix.edits} == {7}


def test_no_fix_turns_grad_off_in_a_function_that_also_trains():
    source = """import torch
def run(model, loader, training):
    model.train(training)
    for x, y in loader:
        finish(model(x).argmax(1))
def evaluate(model, loader):
    run(model, loader, False)
"""
    (finding,) = memlint.check_source(source).findings
    assert (finding.code, finding.fix) == ("MEM201", None)


def test_a_checkpoint_whose_tensor_is_adopted_is_not_mapped_to_the_cpu():
    source = """import torch
def resume(model, path):
    optimizer = torch.optim.Adam(model.parameters())
    saved = torch.load(path)
    optimizer.load_state_dict(saved["optimizer"])
    model.alpha.data = saved["alpha"].data
"""
    (adopted,) = memlint.check_source(source).findings
    (copied,) = memlint.check_source(source.replace('["alpha"].data', '["alpha"].cuda()')).findings
    assert (adopted.code, adopted.fix) == ("MEM403", None)
    assert copied.fix


@pytest.mark.parametrize(
    ("use", "suffix"), [("print(pooled)", ".detach().cpu()"), ("self.prior = pooled", ".detach()")]
)
def test_an_output_that_is_kept_on_an_object_stays_on_its_device(use, suffix):
    source = f"""import torch
def train(self, model, loader):
    kept = []
    for x, y in loader:
        out = model(x.cuda())
        torch.nn.functional.mse_loss(out, y).backward()
        kept.append(out)
    pooled = torch.stack(kept).mean(0)
    {use}
"""
    (finding,) = memlint.check_source(source).findings
    assert [edit.text for edit in finding.fix.edits] == [suffix]


def test_help_for_a_line_that_also_trains_leaves_its_gradient_on():
    (finding,) = memlint.check_source(
        textwrap.dedent("""
            import torch
            def run(model, loader, train=False):
                model.train() if train else model.eval()
                for x in loader:
                    loss = model(x.cuda()).mean()
                    print(loss.item())
                    if train:
                        loss.backward()
            run(net, batches, True)
            run(net, batches)
        """)
    ).findings
    assert finding.fix is None and "`with torch.set_grad_enabled(train):`" in finding.help


def test_a_loss_that_may_be_a_number_is_not_given_detach():
    (finding,) = memlint.check_source(
        textwrap.dedent("""
            import torch
            def train(model, loader, options):
                history = []
                for x in loader:
                    extra = model(x).mean() if options.regularize else 0.0
                    (model(x).sum() + extra).backward()
                    history.append(extra)
        """)
    ).findings
    assert "`history.append(torch.as_tensor(extra).detach())`" in finding.help


def test_what_a_metric_compares_with_labels_stays_on_its_device():
    source = """import torch, torchmetrics
def train(model, loader):
    area = torchmetrics.AUROC("binary")
    for x, y in loader:
        out = model(x.cuda())
        torch.nn.functional.mse_loss(out, y).backward()
        area.update(out, y.cuda())
"""
    (finding,) = memlint.check_source(source).findings
    assert [edit.text for edit in finding.fix.edits] == [".detach()"]
