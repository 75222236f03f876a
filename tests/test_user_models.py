"""A user's own models: how they are found, refused and cached. `topics/libraries.md` shows what they do."""

import dataclasses
import re

import pytest
from support import TESTS, run_cli, write

import memlint
from memlint.models.schema import CallModel, Hook, Kind, Tag

JOB = """\
import acme, torch
def train(model, loader):
    meter = acme.Meter()
    for x in loader:
        out = model(x)
        out.sum().backward()
        meter.update(out)
"""
KEEPS = 'version = 1\n[calls."acme.Meter.update"]\nkeeps = [0]\n'


def codes(*options):
    return re.findall(r"MEM\d+", run_cli("check", "--output-format", "concise", *options).out)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_changed_model_is_not_served_from_the_cache(project, jobs):
    write(project, {"a.py": JOB, "b.py": JOB, "memlint.toml": 'models = ["acme.toml"]', "acme.toml": "version = 1"})
    assert codes("-j", jobs) == []
    write(project, {"acme.toml": KEEPS})
    assert codes("-j", jobs) == ["MEM102", "MEM102"]
    assert codes("-j", jobs, "--isolated") == []


def test_a_model_lies_beside_the_configuration_that_names_it_and_applies_below_that(project):
    write(project, {"a.py": JOB, "team/b.py": JOB, "team/memlint.toml": 'models = ["m/acme.toml"]'})
    write(project, {"team/m/acme.toml": b"\xef\xbb\xbf" + KEEPS.replace("\n", "\r\n").encode()})
    assert [each.path for each in memlint.check(".").findings] == ["team/b.py"]


def test_a_model_cannot_make_a_fix_safe(project):
    write(project, {"a.py": JOB, "memlint.toml": 'models = ["acme.toml"]', "acme.toml": KEEPS})
    (finding,) = memlint.check(".").findings
    assert finding.fix.applicability == "unsafe"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read"),
        ("version = ", "not valid TOML"),
        ("[calls]", "`version` must be 1, and is missing"),
        ("version = 2", "`version` must be 1"),
        ("version = 1\n[hook]", "unknown table `hook`; did you mean `hooks`?"),
        ("version = 1\ncalls = 3", "`calls` must be a table"),
        ('version = 1\n[calls."a.f"]\nkeep = [0]', '`calls."a.f"`: unknown key `keep`; did you mean `keeps`?'),
        ('version = 1\n[calls."a.f"]\nkeeps = 0', '`calls."a.f".keeps`: it must be a list'),
        ('version = 1\n[calls."a.f"]\nkeeps = [-1]', "each item must be a position from 0, or a keyword"),
        ('version = 1\n[hooks."a.B.f"]\neach = "steps"', '`hooks."a.B.f".each`: unknown value `steps`; did you mean'),
        ('version = 1\n[hooks."a.B.f"]\ngrad = "no"', '`hooks."a.B.f".grad`: it must be true or false'),
        ("version = 1\n[hooks.f]\ngrad = true", "must name a method in full"),
        ("version = 1\n[calls.a.f]\nkeeps = [0]", 'put a dotted name in quotes, as in [calls."a.f"]'),
        ('version = 1\n[calls."a.(f"]', "this is no dotted name"),
        ('version = 1\n[calls."a.*a*a*a*a*a*b"]', "this is no dotted name"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(project, text, message):
    write(
        project,
        {"a.py": JOB, "memlint.toml": 'models = ["acme.toml"]', **({} if text is None else {"acme.toml": text})},
    )
    with pytest.raises(memlint.ConfigError) as raised:
        memlint.check(".")
    assert "acme.toml: " in str(raised.value) and message in str(raised.value)


def test_the_manual_names_every_key_kind_and_tag():
    page = (TESTS.parent / "docs/models.md").read_text()
    keys = [each.name.replace("_", "-") for row in (CallModel, Hook) for each in dataclasses.fields(row)]
    assert [each for each in (*keys, *(each.value for each in (*Kind, *Tag))) if f"`{each}`" not in page] == []


def test_the_model_in_the_manual_does_what_the_manual_says(project):
    (model,) = re.findall(r"(?s)```toml\n(.*?)```", (TESTS.parent / "docs/models.md").read_text())
    task = """import acme, torch
class Classifier(acme.Task):
    def __init__(self):
        self.net, self.meter = torch.nn.Linear(4, 4), acme.Meter()
    def train_step(self, x):
        loss = self.net(x).sum()
        self.meter.update(loss)
        return loss
    def val_step(self, x):
        print(self.net(x).argmax())
"""
    write(project, {"a.py": task, "memlint.toml": 'models = ["acme.toml"]', "acme.toml": model})
    assert [(each.code, each.line) for each in memlint.check(".").findings] == [("MEM102", 7)]
    assert not memlint.check(".", isolated=True).findings
