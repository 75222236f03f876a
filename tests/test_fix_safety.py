"""Safe fixes, on programs that are run before and after: written to tempt a wrong fix, or as textbooks write them."""

import multiprocessing
import shutil
import textwrap

import pytest
from support import IMPORTS, TESTS, output_of, write

import memlint
from memlint.engine.config import Configuration, Overrides
from memlint.engine.fixing import Fixer
from memlint.engine.session import Session

WITH_SAFE_FIXES = ["MEM101", "MEM102", "MEM203"]
STEP = """\
def train(model, loader, optimizer):
    total, losses = 0.0, []
    for step, (x, y) in enumerate(loader):
        loss = F.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
"""
LOADER = "loader = DataLoader(TensorDataset(torch.ones(8, 2), torch.ones(8)), 4)\n"


def programs(folder):
    found = sorted(each.parent for each in (TESTS / "programs" / folder).glob("*/main.py"))
    return pytest.mark.parametrize("program", found, ids=lambda each: each.name)


@pytest.fixture(scope="module")
def run():
    """In a fresh process that has already imported torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        yield lambda folder: pool.apply(output_of, [folder])


def apply_safe_fixes(project):
    session = Session(Configuration(Overrides()))
    session.check_paths([project])
    fixer = Fixer(session, unsafe=False)
    written = fixer.write(fixer.fix())
    assert not fixer.refusals
    return written


@programs("fix_traps")
def test_a_trap_prints_the_same_after_the_safe_fixes(project, run, program):
    shutil.copytree(program, project, dirs_exist_ok=True)
    assert memlint.check(".", select=WITH_SAFE_FIXES).findings
    before = run(project)
    assert not apply_safe_fixes(project) or run(project) == before


@programs("textbook_fixes")
def test_a_textbook_case_is_mended_by_safe_fixes(project, run, program):
    shutil.copytree(program, project, dirs_exist_ok=True)
    before = run(project)
    assert apply_safe_fixes(project) and run(project) == before
    assert not memlint.check(".", select=WITH_SAFE_FIXES).findings


def fix_of(code, text):
    (finding, *_) = memlint.check_source(IMPORTS + text, select=[code]).findings
    return finding.fix and (finding.fix.applicability, "".join(each.text for each in finding.fix.edits))


@pytest.mark.parametrize(
    ("later", "fix"),
    [
        ("print(total / len(loader))", ("safe", ".item()")),
        ("print('%.3f' % (total / (step + 1)))", ("safe", ".item()")),
        ("print(total / len(losses))", ("safe", ".detach()")),
        ("print(total.sqrt())", ("safe", ".detach()")),
        ("return total < 1", ("safe", ".detach()")),
        ("return total", ("safe", ".detach()")),
        ("report(total)", ("unsafe", ".detach()")),
        ("print(total.requires_grad)", ("unsafe", ".detach()")),
        ("print(locals())", ("unsafe", ".detach()")),
        ("print(total.grad_fn)", None),
    ],
)
def test_the_later_uses_of_a_total_decide_its_fix(later, fix):
    assert fix_of("MEM101", f"{STEP}        total += loss\n    {later}\n") == fix


@pytest.mark.parametrize(
    ("use", "applicability"),
    [
        ({"main.py": "from job import train\nprint(train(a, b, c))"}, "safe"),
        ({"main.py": "import job\nreport(job.train(a, b, c))"}, "unsafe"),
        (
            {"lib/__init__.py": "from job import *", "main.py": "from lib import train\nreport(train(a, b, c))"},
            "unsafe",
        ),
        ({"main.py": "from job import train\nprint train(a, b, c)"}, "unsafe"),
        ({"a.ipynb": '{"cells": [{"cell_type": "code", "source": "import job\\n%timeit job.train()"}]}'}, "unsafe"),
        ({"other.py": "def train(): pass\nreport(train())"}, "safe"),
    ],
)
def test_a_result_is_followed_into_other_files(project, use, applicability):
    write(project, {"job.py": f"{IMPORTS}{STEP}        total += loss\n    return total\n", **use})
    (finding,) = memlint.check("job.py").findings
    assert finding.fix.applicability == applicability


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("v = Variable(torch.ones(2) * 2 + torch.from_numpy(a).float())", ("safe", "()")),
        ("x = torch.ones(2)\nv = Variable(x)\nmodel(v)", ("safe", "")),
        ("x = torch.ones(2)\nv = Variable(x)\nprint(v + x)", ("safe", "")),
        ("x = torch.ones(2)\nv = Variable(x)\nmodel(v)\nprint(x)", ("safe", ".detach()")),
        ("x = torch.ones(2)\nx.requires_grad = True\nv = Variable(x)", ("safe", ".detach()")),
        ("x = torch.ones(2)\nfor _ in steps:\n    model(Variable(x))", ("safe", ".detach()")),
        ("x = torch.ones(2)\nv = Variable(x, requires_grad=True)\nprint(x)", ("safe", ".detach().requires_grad_()")),
        ("v = Variable(torch.ones(2, requires_grad=True))", ("safe", ".detach()")),
        (f"{LOADER}for x, y in loader:\n    model(Variable(x.cuda()))", ("safe", "")),
        ("for x, y in loader:\n    model(Variable(x.cuda()))", ("safe", ".detach()")),
        ("for x, y in loader:\n    model(Variable(x))", ("unsafe", ".detach()")),
    ],
)
def test_a_variable_loses_its_detach_where_it_is_proved_to_have_no_graph(text, fix):
    assert fix_of("MEM203", f"import torch.autograd\n{text}\n".replace("Variable", "torch.autograd.Variable")) == fix


def helps(text):
    return {each.code: each for each in memlint.check_source(IMPORTS + textwrap.dedent(text)).findings}


def test_no_grad_is_not_advised_for_a_loop_that_takes_gradients():
    text = """
        def validate(model, loader):
            model.eval()
            total = 0
            for x, y in loader:
                ATTACK
                total += F.cross_entropy(model(x.detach()), y)
            print(total)
    """
    attack = "x = x + torch.autograd.grad(model(x.requires_grad_()).sum(), x)[0]"
    assert "no_grad" in helps(text.replace("ATTACK", "pass"))["MEM101"].help
    assert "no_grad" not in helps(text.replace("ATTACK", attack))["MEM101"].help


def test_no_grad_is_not_put_before_a_backward_that_another_caller_may_ask_for():
    finding = helps("""
        def validate(model, loader, saliency=False):
            model.eval()
            for x, y in loader:
                loss = criterion(model(x), y)
                if saliency:
                    loss.backward()
        validate(nn.Linear(2, 2), DataLoader(data))
    """)["MEM201"]
    assert finding.fix is None and "set_grad_enabled" in finding.help


@pytest.mark.parametrize(
    ("last", "advice"), [("print(model(x))", "enter it"), ("model(x).backward()", "only the rest")]
)
def test_an_idle_no_grad_is_entered_only_where_nothing_needs_a_gradient(last, advice):
    assert advice in helps(f"def validate(model, x):\n    torch.no_grad()\n    {last}\n")["MEM202"].help


@pytest.mark.parametrize(
    ("use", "is_needed"),
    [
        ("torch.cat(outputs).cpu().numpy()", False),
        ("torch.cat(outputs).to(device) @ query.cuda()", False),
        ("torch.cat(outputs) @ query.cuda()", True),
        ("torch.cat(outputs).argmax(1) == query.cuda()", True),
        ("model(torch.cat(outputs))", True),
    ],
)
def test_a_later_use_on_the_gpu_changes_the_advice_to_move_outputs(use, is_needed):
    finding = helps(f"""
        @torch.no_grad()
        def embed(model, loader, query):
            model.eval()
            outputs = []
            for x in loader:
                outputs.append(model(x.cuda()))
            return {use}
    """)["MEM401"]
    assert ("this needs it on the GPU" in [each.message for each in finding.related]) == is_needed
    assert finding.help.startswith("a later step needs") == is_needed


def test_an_attack_in_a_branch_that_no_caller_takes_keeps_its_gradient():
    finding = helps("""
        def evaluate(model, loader, options=None):
            model.eval()
            for x, y in loader:
                if options is not None:
                    x = x + options["attack"](**options["arguments"])
                print(model(x.cuda()).argmax(1))
        evaluate(nn.Linear(2, 2).cuda(), DataLoader(data))
    """)["MEM201"]
    assert finding.help.startswith("wrap this statement")


def test_only_the_layer_that_no_optimizer_holds_is_to_be_frozen():
    finding = helps("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.judge = nn.Conv2d(3, 64, 3), nn.Conv2d(64, 64, 3)
            def forward(self, x):
                return self.judge(self.body(x))
        stem, net = nn.Conv2d(3, 3, 3).cuda(), Net().cuda()
        optimizer = torch.optim.SGD([*stem.parameters(), *net.body.parameters()])
        for x in DataLoader(data):
            net(stem(x.cuda())).sum().backward()
            optimizer.step()
    """).get("MEM205")
    assert finding is not None and "`self.judge`" in finding.message


def test_a_function_whose_result_another_caller_differentiates_is_not_decorated():
    finding = helps("""
        def evaluate_gap(new, old, x):
            old.eval()
            return (new.scores(x) - old(x).detach()).square().mean()
        def report(new, old, loader):
            for x in loader:
                print(evaluate_gap(new, old, x.cuda()).item())
        def improve(new, old, x):
            return torch.autograd.grad(evaluate_gap(new, old, x), new.weights)
    """)["MEM201"]
    assert "decorate `evaluate_gap`" not in finding.help


@pytest.mark.parametrize(("other", "is_wrapped"), [("train_loss", False), ("outputs", True)])
def test_a_loop_that_a_returned_training_loss_also_runs_is_not_wrapped(other, is_wrapped):
    finding = helps(f"""
        def score(model, loader):
            model.eval()
            total = 0
            for x, y in loader:
                total = total + F.mse_loss(model(x.cuda()), y.cuda())
            return total
        def {other}(model: nn.Module):
            return score(model, DataLoader(data))
        def validate(model: nn.Module):
            print(score(model, DataLoader(data)).item())
    """)["MEM201"]
    assert (finding.fix is not None) == is_wrapped
