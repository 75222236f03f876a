"""What the first steps do not reach is reached, or the answer is unknown. One trial serves many loops, to save time."""

import pytest
from training import confirmed, probe, write_job

from memlint.sizes import MIB

pytestmark = pytest.mark.full
SET_UP = """
import itertools, math, random
random.seed(0)
x, optimizer.param_groups[0]['lr'] = torch.ones(32, 16), 0
block = lambda mebibytes: torch.empty(int(mebibytes * 2**18), device="cuda")
loss = lambda: step(x).sum().item()
"""


def marked(lines, mark):
    return {number for number, line in enumerate(lines, 1) if line.endswith(mark)}


def test_the_largest_size_of_each_schedule_and_branch_is_reached(project):
    body = """
largest = {}
def show(name, size):
    step(x), block(size)
    largest[name] = max(size, largest.get(name, 0))
def bump(number):
    progress = number / 50_000
    return round(1 + 8 * math.exp(-(((progress - 0.37) / 0.002) ** 2)))
for number in range(50_000):
    show("bump", bump(number))
sizes, done = [9 if each == 17 else 1 for each in range(50)], 0
while done < 50_000:
    show("table", sizes[done // 1000])
    done += 1
def stages():
    for number in range(10**7):
        yield torch.ones(2**24 // 9 * [1, 1, 1, 1, 1, 1, 1, 9, 1, 1][number // 10**6], dtype=torch.bool)
for rows in stages():
    show("generator", len(rows) // (2**24 // 9))
for _ in range(50_000):
    show("draw", min(9, int(random.paretovariate(3))))
ramp = 0
for number in range(1, 90_002):
    show("ramp", ramp // 100)
    if number % 100 == 0:
        ramp += 1
level = 1
for _ in range(50_000):
    if loss() > 1e9 and level < 9:
        level += 1
    show("curriculum", level)
for _ in range(50_000):
    size = 9
    if loss() < 1e9:
        size = 1
    show("crop", size)
seen = torch.zeros((), dtype=torch.long)
for _ in range(50_000):
    seen += 1
    show("buffer", 9 if seen == 31_000 else 1)
for _ in range(50_000):
    if loss() > 1e9:
        show("exit", 9)
        break
for size, rate in itertools.product([1] * 6 + [9] + [1] * 3, [0.1, 0.2]):
    torch.optim.SGD(model.parameters(), rate)
    show("sweep", size)
assert len(largest) == 10 and set(largest.values()) == {9}, largest
"""
    write_job(project, SET_UP + body)
    done = probe("estimate", "job.py")
    result = done.report["estimate"]
    assert not result["unseen"] and "failed" not in done.err
    assert not [each for each in result["caveats"] if "failed" in each], result["caveats"][0]


def test_leaks_on_rare_paths_are_found_and_windows_are_none(project):
    body = """
spoilt, errors, outrun, by_number, by_name, few = [], [], {}, {}, {}, collections.deque(maxlen=5)
for _ in range(50_000):
    value = loss()
    if random.random() < 0.001:
        value = math.nan
    if math.isnan(value):
        spoilt.append(block(8))  # leak
def fit(number):
    held = block(1)
    step(x), 1 / ((number + 1) % 20)
for number in range(50_000):
    try:
        fit(number)
    except ZeroDivisionError as error:
        errors.append(error)  # leak
for number in range(50_000):
    outrun[number] = step(x)  # leak
    if number % 4 == 0 and len(outrun) > 100:
        del outrun[min(outrun)]
for number in range(50_000):
    old = number - 200
    by_number.pop(old, None)
    by_number[number] = by_name[f"step {number}"] = step(x)
    by_name.pop(f"step {number - 20}", None)
for _ in range(50_000):
    if loss() > 1e9:
        few.append(block(1))
"""
    lines = write_job(project, SET_UP + body)
    report = probe("run", "job.py").report
    assert {each["line"] for each in confirmed(report)} == marked(lines, "# leak")
    assert not report["runtime"]["unseen"]


def test_what_may_keep_tensors_and_was_not_reached_is_named_and_not_forced_past_the_guard(project):
    body = """
kept, best, words = [], 1e9, []
for number in range(50_000):
    try:
        value = loss()
    except KeyError as error:
        words.append((number, str(error)))
    except ValueError as error:  # open
        kept.append(error)
    if math.isnan(value):  # open
        kept.append(block(1))
        os.system("echo REACHED" + "$((1 + 1))")
    hidden = x.cuda().repeat(1, 16)
    kept.append(hidden[hidden > 1e9])  # open
    if "DEBUG" in os.environ:
        kept.append(hidden)
    block(400)
"""
    lines = write_job(project, SET_UP + body)
    done = probe("run", "job.py")
    named = {int(each.split("job.py:")[1].split()[0]) for each in done.report["runtime"]["unseen"]}
    assert named == marked(lines, "# open") and done.returncode == 2 and "REACHED2" not in done.err


def test_a_peak_that_only_an_accident_brings_is_unknown_and_converted_weights_are_weights(project):
    body = """
wide = nn.Linear(4096, 4096, bias=False).cuda()
wide(torch.ones(1, 4096).cuda()), wide.half()
for _ in range(50_000):
    with torch.no_grad():
        wide(torch.ones(1, 4096).cuda().half())
    if os.path.exists("preview"):
        block(9000)
"""
    write_job(project, SET_UP + body)
    result = probe("estimate", "--gpu", "8GiB", "job.py").report["estimate"]
    assert result["fits"] == "unknown" and result["parts"]["weights"] == pytest.approx(32 * MIB, rel=0.01)


def test_lightnings_counters_and_scheduler_follow_the_jumps(project):
    body = """
import lightning
kept = {}
class Job(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(16, 4)
    def training_step(self, batch, number):
        rate = self.optimizers().param_groups[0]["lr"]
        if rate < 0.05:
            kept["late"] = block(100)
        if rate < 0.001:
            kept["never"] = block(4000)
        kept[size] = block(size := [1, 200, 1, 1][self.current_epoch // 10])
        return self.layer(batch[0]).sum()
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 30)]
lightning.Trainer(max_epochs=40, logger=False, enable_checkpointing=False).fit(Job(), loader)
"""
    write_job(project, SET_UP + body)
    result = probe("estimate", "job.py").report["estimate"]
    assert result["peak_allocated"] == pytest.approx(417 * MIB, rel=0.02) and not result["unseen"]
