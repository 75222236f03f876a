"""Loops are shortened by what they do, and what their real length would bring is still seen."""

import random
import textwrap

import pytest
from support import run_cli, write
from training import confirmed, probe, write_job

from memlint.probe.loops.capacities import capacity_of
from memlint.probe.loops.conditions import Condition, Trend
from memlint.probe.loops.idle_hooks import TESTS
from memlint.probe.loops.sources import TestSource as Source
from memlint.sizes import MIB

BLOCK = """
x = torch.ones(32, 16)
block = lambda mebibytes: torch.empty(mebibytes * 2**18, device="cuda")
"""
PEAKS = {
    "behind an evaluation": """
        for _ in range(10**6):
            with torch.no_grad():
                sum(model(x.cuda()).sum().item() for _ in range(10**6))
            step(x), block(1000)
        """,
    "a rare branch under a counter": """
        class Run:
            steps = 0
        run = Run()
        while True:
            for (x,) in loader:
                step(x)
                run.steps += 1
                if run.steps % 7777 == 0 and run.steps > 20_000:
                    block(1000)
            if run.steps > 10**6:
                break
        """,
    "a schedule without a branch": """
        def train():
            done = 0
            while done < 10**6:
                step(x), block(1 + done // 1001)
                done += 1
        train()
        """,
    "a countdown that keeps something": """
        kept, left = [], 500
        for _ in range(5000):
            step(x)
            left -= 1
            if not left:
                kept.append(block(100))
                left = 500
        """,
    "a list that is trimmed": """
        kept = []
        for _ in range(10**6):
            step(x), kept.append(block(1))
            kept = kept[-1000:]
        """,
    "a list that is flushed": """
        kept = []
        for number, _ in enumerate(range(10**6), 1):
            step(x), kept.append(block(1))
            if number % 1000 == 0:
                kept.clear()
        """,
    "growth that goes on after a warm-up's is cleared": """
        kept = []
        for number in range(1500):
            step(x), kept.append(block(1))
            if number == 499:
                kept.clear()
        """,
    "an unrolled loop that a countdown lengthens": """
        length, waited = 10, 0
        for _ in range(12_000):
            outputs = [block(1) + step(x).sum() for _ in range(length)]
            del outputs
            waited += 1
            if waited == 100:
                length, waited = min(1000, length + 33), 0
        """,
    "a cache that is halved whenever it passes a mark": """
        cache = block(0).view(0, 2**12)
        for _ in range(10**6):
            step(x)
            cache = torch.cat([cache, torch.empty(16, 2**12, device="cuda")])
            if len(cache) > 32_000:
                cache = cache[-16_000:]
        """,
    "two periods from a table that meet": """
        for number in range(1, 60_000):
            step(x)
            kept = [block(500) for every in (5000, 7000) if number % every == 0]
            del kept
        """,
    "a size that is doubled for the next epoch on each plateau": """
        class Plateau:
            size, limit, best, stale = 125, 1000, 0, 0
            def step(self, score):
                if score < self.best:
                    self.best, self.stale = score, 0
                else:
                    self.stale += 1
                if self.stale >= 3:
                    self.size, self.stale = min(2 * self.size, self.limit), 0
        plateau = Plateau()
        for epoch in range(80):
            for (x,) in loader:
                score = step(x).sum().item()
                block(plateau.size)
            plateau.step(score)
        """,
    "a second update in every other step": """
        for number in range(400_000):
            step(x)
            if number < 2000 or number % 2:
                continue
            held = block(1000)
            del held
            optimizer.zero_grad()
        """,
    "a tensor that a periodic branch enlarges for a while": """
        points = block(100)
        for number in range(1, 30_000):
            step(x), points + 1
            if number % 500 == 0 and number <= 10_000:
                points = torch.cat([points, block(20)])
        """,
    "a ring with a cursor": """
        kept, cursor = [], 0
        for _ in range(10**6):
            step(x)
            if len(kept) < 16_000:
                kept.append(torch.empty(2**14, device="cuda"))
            else:
                kept[cursor] = torch.empty(2**14, device="cuda")
            cursor = (cursor + 1) % 16_000
        """,
    "a queue in one tensor": """
        queue = block(0)
        for _ in range(10**6):
            step(x)
            queue = torch.cat([queue, block(1)])[-500 * 2**18 :]
        """,
    "outputs that are joined after the loop": """
        torch.cat([step(x).repeat(1, 80) for (x,) in loader])
        """,
    "early stopping on a trial's losses": """
        kept, best, waited = [], 0, 0
        for epoch in range(100):
            for (x,) in loader:
                step(x)
            kept.append(block(10))
            if best > 1:
                waited = 0
            else:
                waited += 1
            if waited >= 2:
                break
        """,
    "a long row in a list": """
        import random
        rows = [[0] * (1000 if each == 4321 else 1) for each in range(5000)]
        for _ in range(10**5):
            step(x), block(len(random.choice(rows)))
        """,
    "a long sample that a table of lengths shows": """
        import numpy as np
        class Corpus(torch.utils.data.Dataset):
            def __init__(self):
                self.labels, self.lengths = np.arange(10**6) % 10, np.arange(10**6) % 7 + 1
                self.lengths[654_321] = 1000
            def __len__(self):
                return len(self.lengths)
            def __getitem__(self, index):
                return torch.ones(self.lengths[index])
        for row in DataLoader(torch.utils.data.ConcatDataset([[torch.ones(2)] * 9, Corpus()]), shuffle=True):
            step(x), block(row.numel())
        """,
    "a long sample that the list of labels does not show": """
        class Corpus(torch.utils.data.Dataset):
            def __init__(self):
                self.labels = [each % 10 for each in range(9000)]
            def __len__(self):
                return len(self.labels)
            def __getitem__(self, index):
                return torch.ones(1000 if index == 4321 else 1 + index % 7)
        for row in DataLoader(Corpus(), shuffle=True):
            step(x), block(row.numel())
        """,
    "the first of many ranks": """
        import random
        for rank in random.Random(0).sample(range(1, 2500), 2499):
            step(x), block(1000 // rank)
        """,
    "a long row in a stream": """
        def rows():
            yield from ("a" * (1000 if each == 4321 else 1) for each in range(5000))
        for row in rows():
            step(x), block(len(row))
        """,
    "a stage from a table": """
        for number in range(50_000):
            for start, size in [(0, 1), (31_000, 1000), (32_000, 2)]:
                if number >= start:
                    now = size
            step(x), block(now)
        """,
    "a stage of a generator that counts without end": """
        import bisect, itertools
        def batches():
            for number in itertools.count():
                yield torch.ones(2**16), [1, 1000, 2][bisect.bisect([42_000, 43_000], number)]
        for _, size in itertools.islice(batches(), 60_000):
            step(x), block(size)
        """,
    "a stretch of steps": """
        for number in range(50_000):
            step(x)
            if number in range(31_000, 32_000):
                block(1000)
        """,
    "a stage that a stream picks by its own counter": """
        class Stream(torch.utils.data.IterableDataset):
            seen = 0
            def __iter__(self):
                while self.seen < 10**7:
                    self.seen += 1
                    stages = [(0, 1), (6_100_000, 1000), (6_200_000, 2)]
                    yield torch.ones(16), [size for start, size in stages if self.seen >= start][-1]
        for x, size in DataLoader(Stream(), 64):
            step(x), block(int(size[0]))
        """,
    "what a periodic branch gathers, joined after the loop": """
        kept = []
        for number in range(50_000):
            step(x)
            if number % 100 == 0:
                kept.append(block(1))
        torch.stack(kept)
        """,
    "a history that is indexed by the epoch": """
        history = {}
        for epoch in range(50):
            for (x,) in loader:
                step(x)
            history[epoch] = epoch and history[epoch - 1]
        block(1000)
        """,
    "a count that stops at a cap": """
        filled = 1
        for number in range(50_000):
            step(x), block(filled)
            if number >= 2000:
                filled = min(1000, filled + 1)
        """,
    "a counter under a key": """
        states = {weight: {"step": 0} for weight in model.parameters()}
        def update():
            for state in states.values():
                state["step"] += 1
                if state["step"] >= 30_000:
                    block(state["step"] // 30_000 * 1000)
        for _ in range(50_000):
            step(x), update()
        """,
    "rows of a ring that were never written": """
        torch.full((4096,), 2**40, device="cuda")  # what the next allocation finds
        choices, written = torch.empty(4096, dtype=torch.int64, device="cuda"), 0
        for _ in range(10**6):
            choices[written % 4096] = 1
            written += 1
            step(x)[choices[: min(written, 4096)]]
            if written == 900_000:
                block(1000)
        """,
    "a short stage between two long ones of a generator": """
        def stream():
            for count, size in [(90_000, 1), (6, 1000), (90_000, 1)]:
                for _ in range(count):
                    yield torch.ones(2**14), [size]
        for _, sizes in stream():
            step(x), block(*sizes)
        """,
    "a loop that mentions the list of weights": """
        weights, kept = [*model.parameters(), *nn.Linear(1, 1).parameters()] * 2, []
        count = sum(each.numel() for each in weights)
        while len(kept) < 500:
            step(x), kept.append(block(1))
            assert sum(each.numel() for each in weights) == count
        torch.stack(kept)
        """,
    "a sum over a mapped model": """
        sum(len(each) for each in map(step, [x] * 10**6))
        block(1000)
        """,
    "a day of the calendar": """
        import datetime
        day = datetime.date(2023, 1, 1)
        while day < datetime.date(2033, 1, 1):
            step(x)
            if day.month == 11:
                block(1000)
            day += datetime.timedelta(days=1)
        """,
    "a text that one step makes": """
        calendar = {"14:37:01"}
        for now in range(86_400):
            clock = f"{now // 3600:02d}:{now // 60 % 60:02d}:{now % 60:02d}"
            step(x), block(1000 if clock in calendar else 1)
        """,
    "a countdown that its own branch slows": """
        factor, wait, pending = 1, 0, []
        for _ in range(100_000):
            step(x), pending.append(block(125))
            if len(pending) < factor:
                continue
            pending.clear()
            wait += 1
            if wait == 2000:
                wait, factor = 0, min(8, factor * 2)
        """,
    "a size that follows a count of updates": """
        class Run:
            updates = 0
            def size(self):
                return min(1000, 125 << (self.updates // 4000))
        run, pending = Run(), []
        for _ in range(100_000):
            step(x), pending.append(block(run.size()).numel())
            if len(pending) >= 2:
                pending, run.updates = [], run.updates + 1
        """,
    "the longest of a generator's many stretches": """
        def frames():
            for length in [3, 4] * 20_000 + [50] + [3] * 20_000:
                for number in range(length):
                    yield number == 0, model(x.cuda())
        for is_first, _ in frames():
            kept = [] if is_first else kept
            step(x), kept.append(block(20))
        """,
    "a loop that a property ends": """
        class Solver:
            basis = []
            @property
            def is_done(self):
                return len(self.basis) >= 1000
        solver = Solver()
        while not solver.is_done:
            step(x), solver.basis.append(block(1))
        """,
    "a function that is seldom drawn, after a warm-up": """
        import random
        usual, rare = lambda: block(1), lambda: block(1000)
        for number in range(100_000):
            share = 0.002 * (number >= 5000)
            (task,) = random.choices([usual, rare], [1 - share, share])
            step(x), task()
        """,
    "a cache that fills only once its keys spread": """
        import random
        random.seed(0)
        cache = collections.OrderedDict()
        def traffic():
            for number in range(200_000):
                yield random.randrange(min(900, 20 + max(0, number - 40_000) // 120))
        for key in traffic():
            if key not in cache:
                if len(cache) >= 500:
                    cache.popitem(last=False)
                cache[key] = block(2)
            step(x)
        """,
    "a list of a loader's outputs, whose last batch is short": """
        rows = DataLoader(TensorDataset(torch.randn(1000 * 8 + 1, 16)), 8)
        step(x)
        with torch.no_grad():
            outputs = torch.cat([model(batch.cuda()) for (batch,) in rows])
        block(len(outputs) // 8)
        """,
    "a loop that a residual would end": """
        def solve():
            basis = []
            while True:
                residual = step(x).norm().item()
                basis.append(block(1))
                if residual < 1e-6 or len(basis) == 1000:
                    return
        solve()
        """,
    "a rare kind among a few": """
        sizes = {"title": 1, "summary": 2, "article": 1000}
        def orders():
            for number in range(300):
                yield "article" if sum(map(int, str(number))) == 19 else ["title", "summary"][len(bin(number)) % 2]
        for kind in orders():
            step(x), block(sizes[kind])
        """,
    "the longest of several sequences, each of which starts a cache anew": """
        for length in (100, 1000, 100):
            cache = torch.empty(0, device="cuda")
            for _ in range(length):
                last = cache = torch.cat([cache, torch.empty(2**17, device="cuda")])
                step(x)
        """,
}
"""Each peaks at 1,000 MiB."""


SLOW = {
    "a rare kind among a few",
    "a few tenants, each with ever more entries",
    "a cache that begins to miss late, in a short loop without a model",
    "a day of the calendar",
    "a loop that a property ends",
    "new keys from a counter, among keys that come round",
    "a heap whose old entries never reach the top",
    "a queue that gains one in forty steps, in a loop without a model",
    "a cache that fills only once its keys spread",
    "a table that a rare branch fills past the length at which it evicts",
    "a pool that gains two and loses one, now and then",
    "tasks that are kept with their results",
    "a countdown that its own branch slows",
    "the longest of a generator's many stretches",
    "a size that follows a count of updates",
    "small tensors that add up",
    "a default argument that gathers",
    "an eviction by a number, where the keys are texts",
    "a count that stops at a cap",
    "a cache whose key follows a slow schedule",
    "a weight that decays past its bar",
    "a quota after which nothing is sent on",
    "a credit that is spent by subtraction",
    "a remainder that is tested in a later statement",
    "a short stage between two long ones of a generator",
    "a loop that mentions the list of weights",
    "a counter under a key",
    "rows of a ring that were never written",
    "a cache that is halved whenever it passes a mark",
    "an unrolled loop that a countdown lengthens",
    "what a periodic branch gathers, joined after the loop",
    "a tensor that a periodic branch enlarges for a while",
    "a long sample that a table of lengths shows",
    "a late step of a Trainer's callback",
    "what a Trainer's callback keeps whenever it logs",
    "events of which none can be skipped, and a rare one closes nothing",
}


def each_of(jobs):
    rows = [pytest.param(body, id=name, marks=[pytest.mark.long] * (name in SLOW)) for name, body in jobs.items()]
    return pytest.mark.parametrize("body", rows)


@pytest.mark.full
@each_of(PEAKS)
def test_the_real_peak_is_found(project, body):
    write_job(project, BLOCK + "if True:" + body)
    done = probe("estimate", "--timeout", 200, "job.py")
    result = done.report["estimate"]
    assert result["peak_allocated"] == pytest.approx(1017 * MIB, rel=0.02) and not result["unseen"], done.err


@pytest.mark.full
@pytest.mark.long
def test_growth_without_a_known_end_is_unknown_and_without_any_end_does_not_fit(project):
    loop = "kept = []\nwhile {}:\n    step(x), kept.append(block(1))\n"
    write_job(project, BLOCK + loop.format("not os.path.exists('stop')"))
    done = run_cli("estimate", "--no-remedies", "--gpu", "80GiB", "job.py")
    assert done.returncode == 2 and "It is not known whether" in done.out and "not known where" in done.out
    write_job(project, BLOCK + loop.format("True"))
    assert probe("estimate", "--gpu", "80GiB", "job.py").report["estimate"]["fits"] == "no"


@pytest.mark.parametrize("command", ["run", "estimate"])
def test_training_that_was_not_reached_gets_no_answer(project, command):
    write_job(project, BLOCK + "for (x,) in loader:\n    step(x) if 'READY' in os.environ else model(x.cuda())\n")
    done = run_cli(command, "--gpu", "8GiB", "job.py")
    assert done.returncode == 2 and "nothing was trained" in " ".join(done.out.split())
    assert "no leak" not in done.out and "It fits" not in done.out


def test_loops_over_layers_and_settings_are_run_whole(project):
    write_job(
        project,
        BLOCK
        + """
layers = [nn.Linear(16, 16).cuda() for _ in range(40)]
for size in (1, 1, 1, 1, 1, 1, 2, 1):
    hidden = x.cuda()
    for number in range(len(layers)):
        hidden = layers[number](hidden)
        print("layer", size, number)
""",
    )
    assert probe("run", "job.py").err.count("layer ") == 8 * 40


@pytest.mark.full
@pytest.mark.long
def test_a_librarys_own_loop_is_shortened_too(project):
    sampler = "def sample(model, x):\n    for _ in range(10**7):\n        model(x)\n"
    write(project, {"libs/sampler.py": sampler, "libs/sampler-1.dist-info/RECORD": ""})
    write_job(project, BLOCK + "import sampler\nsampler.sample(model, x.cuda())\nstep(x), block(1000)\n")
    done = probe("estimate", "job.py", env={"PYTHONPATH": "libs"})
    assert done.report["estimate"]["peak_allocated"] > 1000 * MIB and "lies in sampler" in done.err


def test_a_failure_that_keeps_a_branch_out_of_reach_is_named(project):
    job = """
        def save_video():
            raise ValueError("no backend for video")
        for number in range(1, 10**6):
            step(x)
            if number % 500_000 == 0:
                block(1000), save_video()
        """
    write_job(project, BLOCK + textwrap.dedent(job))
    done = run_cli("estimate", "--gpu", "4GiB", "job.py")
    assert "no backend for video" in " ".join(done.out.partition("Not seen")[2].split())


def test_the_branch_that_ends_a_loop_is_taken_where_the_script_survives_no_jump(project):
    job = """
        seen = {"0": 0}
        for number in range(1, 10**6):
            step(x)
            seen[str(number)] = seen[str(number - 1)]
            if number >= 500_000:
                block(1000)
                break
        """
    write_job(project, BLOCK + textwrap.dedent(job))
    done = probe("estimate", "job.py")
    assert done.report["estimate"]["peak_allocated"] > 1000 * MIB and "running more of that loop" in done.err


@pytest.mark.full
@pytest.mark.long
@pytest.mark.parametrize("keeping", ["kept = kept + [scores]", "area(scores, torch.ones(2**14).long().cuda())"])
def test_a_list_that_each_step_copies_is_seen_to_outlast_its_epoch(project, keeping):
    job = f"""
        from torchmetrics.classification import BinaryAUROC
        kept, area = [], BinaryAUROC().cuda()
        for epoch in range(40):
            for number in range(1200):
                step(x)
                scores = torch.rand(2**14, device="cuda")
                {keeping}
        """
    write_job(project, BLOCK + textwrap.dedent(job))
    (finding,) = confirmed(probe("run", "job.py").report)
    assert finding["severity"] == "error" and "from one epoch to the next" in finding["message"]


@pytest.mark.full
@pytest.mark.long
@pytest.mark.parametrize(("mebibytes", "fits"), [(8, "yes"), (400, "no")])
def test_snapshots_at_powers_of_two_are_few(project, mebibytes, fits):
    job = f"""
        snapshots = {{}}
        for number in range(1, 800_000):
            step(x)
            if number & (number - 1) == 0:
                snapshots[number] = block({mebibytes})
        """
    write_job(project, BLOCK + textwrap.dedent(job))
    assert probe("estimate", "--gpu", "6GiB", "--no-remedies", "job.py").report["estimate"]["fits"] == fits
    assert not confirmed(probe("run", "job.py").report)


@pytest.mark.full
@pytest.mark.long
def test_the_chunks_of_an_image_are_no_leak_where_training_takes_one_chunk(project):
    job = """
        def apply(points):
            return torch.cat([model(points[at : at + 1024]) for at in range(0, len(points), 1024)])
        def render(rays):
            results = {}
            for at in range(0, len(rays), 2048):
                part = rays[at : at + 2048]
                rough, fine = apply(part.repeat(4, 1)), apply(part.repeat(8, 1))
                for name, value in {"rough": rough[: len(part)] * 2, "fine": fine[: len(part)] * 2}.items():
                    results.setdefault(name, []).append(value)
            return {name: torch.cat(values) for name, values in results.items()}
        for number in range(1, 100_001):
            render(torch.rand(256, 16, device="cuda"))["fine"].mean().backward()
            step(x)
            if number % 50_000 == 0:
                with torch.no_grad():
                    frames = [render(torch.rand(10_000, 16, device="cuda"))["fine"].sum().item() for _ in range(40)]
        """
    write_job(project, BLOCK + textwrap.dedent(job))
    assert probe("run", "job.py").returncode == 0


def test_the_longest_row_is_traced_and_shown(project):
    write_job(
        project,
        """
        rows = [torch.ones(900 if each == 4321 else 3, 16) for each in range(5000)]
        pad = lambda batch: nn.utils.rnn.pad_sequence(batch, batch_first=True)
        for x in DataLoader(rows, 8, shuffle=True, collate_fn=pad):
            step(x)
        """,
    )
    assert "(input 8 x 900 x 16)" in run_cli("estimate", "job.py").out


def test_what_a_shortened_loop_gathers_has_its_real_length(project):
    write_job(
        project,
        """
        gathered = []
        for number, (x,) in enumerate(DataLoader(loader.dataset, 30)):
            gathered += step(x).sum(1).tolist()
        print("got", number, len(gathered))
        """,
    )
    assert "got 213 6400" in probe("run", "job.py").err


@pytest.mark.parametrize("test", ["Lt", "LtE", "Gt", "GtE", "Eq"])
@pytest.mark.parametrize(("start", "slope"), [(-100, 1), (-99, 3), (-100, 3), (70, -7), (-10.0, 0.25)])
def test_the_step_at_which_a_comparison_turns_is_predicted(test, start, slope):
    trend = Trend(Condition(("", 0, 0), Source(), test))
    for step in range(3):
        trend.add(step, start + step * slope)
    turns = (step for step in range(3, 999) if TESTS[test](start + step * slope, 0) != TESTS[test](start, 0))
    assert trend.next_change(3) == next(turns, None)


@pytest.mark.parametrize(("start", "slope", "modulus"), [(0, 1, 500), (1, 32, 1000), (8, 32, 1000), (900, -3, 77)])
def test_the_next_multiple_is_predicted(start, slope, modulus):
    trend = Trend(Condition(("", 0, 0), Source(), "Eq", modulus))
    for step in range(3):
        trend.add(step, start + step * slope)
    assert trend.next_change(5) == next(
        (each for each in range(5, 9999) if (start + each * slope) % modulus == 0), None
    )


def test_a_branch_that_every_epoch_takes_does_not_keep_the_epochs_from_being_cut(project):
    write_job(
        project,
        """
        every = 1
        for epoch in range(100):
            for (x,) in loader:
                step(x)
            if epoch % every == 0:
                model(x.cuda())
                print("validated")
        """,
    )
    assert 2 <= probe("run", "job.py").err.count("validated") < 20


def test_a_loader_that_was_cut_short_ends_its_workers_at_once(project):
    write_job(
        project,
        """
        import gc, multiprocessing
        gc.disable()
        for (x,) in torch.utils.data.DataLoader([(torch.ones(16),)] * 4096, 32, num_workers=1):
            step(x)
        print("workers left:", len(multiprocessing.active_children()))
        """,
    )
    assert "workers left: 0" in probe("run", "job.py").err


FOR_A_TRAINER = """
        import transformers
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.model = model
            def forward(self, x):
                return {"loss": self.model(x).sum()}
"""
FRAMEWORK_JOBS = {
    "a stage of Lightning's that has a loader of its own": """
        import lightning
        class Net(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.model = model
            def train_dataloader(self):
                stages = [(0, 1), (17, 2), (41, 10), (43, 3)]
                return DataLoader(loader.dataset, [size for start, size in stages if start <= self.current_epoch][-1])
            def training_step(self, batch, index):
                block(100 * len(batch[0]))
                return self.model(batch[0]).sum()
            def configure_optimizers(self):
                return optimizer
        options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        lightning.Trainer(max_epochs=70, reload_dataloaders_every_n_epochs=1, **options).fit(Net())
        """,
    "what a Trainer's callback keeps whenever it logs": FOR_A_TRAINER
    + """
        class Keeper(transformers.TrainerCallback):
            kept = []
            def on_log(self, args, state, control, **kwargs):
                self.kept.append(block(1))
        given = transformers.TrainingArguments("out", max_steps=10**5, logging_steps=100, save_strategy="no")
        rows = [{"x": each} for each in loader.dataset.tensors[0]] * 125
        transformers.Trainer(Net(), given, train_dataset=rows, callbacks=[Keeper()]).train()
        """,
    "a late step of a Trainer's callback": FOR_A_TRAINER
    + """
        class Late(transformers.TrainerCallback):
            def on_step_end(self, args, state, control, **kwargs):
                if 7000 <= state.global_step < 7100:
                    block(1000)
        given = transformers.TrainingArguments("out", num_train_epochs=20, save_strategy="no", report_to=[])
        rows = [{"x": each} for each in loader.dataset.tensors[0]]
        transformers.Trainer(Net(), given, train_dataset=rows, callbacks=[Late()]).train()
        """,
}


@pytest.mark.full
@each_of(FRAMEWORK_JOBS)
def test_a_frameworks_run_is_moved_on_to_its_peak(project, body):
    write_job(project, BLOCK + "if True:" + body)
    result = probe("estimate", "job.py").report["estimate"]
    assert result["peak_allocated"] == pytest.approx(1017 * MIB, rel=0.02) and not result["unseen"]


@pytest.mark.full
@pytest.mark.long
def test_a_cache_whose_keys_keep_coming_is_carried_on(project):
    write_job(
        project,
        BLOCK
        + """
import functools, random
adapter = functools.lru_cache(1024)(lambda tenant: block(24))
def traffic():
    tenants = []
    for number in range(400_000):
        if number % 400 == 0:
            tenants.append(len(tenants))
        yield tenants[-1] if random.random() < 0.3 else random.choice(tenants)
for tenant in traffic():
    model(x.cuda()), adapter(tenant)
""",
    )
    assert probe("estimate", "--gpu", "12GiB", "job.py").report["estimate"]["fits"] in ("no", "unknown")


@pytest.mark.full
def test_a_table_that_doubles_at_uneven_steps_is_not_doubled_without_end(project):
    write_job(
        project,
        BLOCK
        + """
import random
table, rows = block(1), 0
for _ in range(20_000):
    step(x)
    rows += random.randint(1, 20)
    if rows > len(table):
        table = table.new_empty(2 * len(table))
""",
    )
    result = probe("estimate", "--gpu", "8GiB", "job.py").report["estimate"]
    assert result["fits"] != "no" and result["peak_allocated"] < 100 * MIB


RARE_LEAKS = {
    "a cache that begins to miss late, in a short loop without a model": """
        cache = {}
        for number in range(6000):
            key = max(number, 3500)
            cache[key] = cache[key] if key in cache else torch.ones(2**14, device="cuda")  # here
        """,
    "a few tenants, each with ever more entries": """
        import random
        spilled = collections.defaultdict(dict)
        for number in range(9000):
            tenant = random.randrange(3)
            spilled[tenant][number] = step(x)  # here
        """,
    "a queue that gains one in forty steps, in a loop without a model": """
        blocks, phase = collections.deque(), 0
        for _ in range(100_000):
            phase += 41
            for _ in range(phase // 40):
                blocks.append(torch.ones(2**14, device="cuda"))  # here
            phase %= 40
            blocks.popleft().square().mean().sqrt().add(1).item()
        """,
    "a heap whose old entries never reach the top": """
        import heapq
        heap, live = [], collections.deque(maxlen=50)
        for number in range(60_000):
            heapq.heappush(heap, (-number, step(x)))  # here
            live.append(number)
            while -heap[0][0] not in live:
                heapq.heappop(heap)
        """,
    "a table that a rare branch fills past the length at which it evicts": """
        table = collections.OrderedDict()
        for turn in range(30_000):
            if turn % 9000 == 8999:
                table.update({f"peer {turn} {each}": None for each in range(8)})
            if len(table) == 256:
                table.popitem(last=False)
            table[f"user {turn}"] = step(x)  # here
        """,
    "a pool that gains two and loses one, now and then": """
        pool = []
        for number in range(30_000):
            step(x)
            pool.extend(block(1) for _ in range(2 if number >= 18_000 and number % 2 == 0 else 1))  # here
            if len(pool) > 50:
                pool.pop(0)
        """,
    "new keys from a counter, among keys that come round": """
        boxes, newest = {}, 400
        def deliver(key, content):
            boxes[key] = content  # here
        for number in range(36_000):
            deliver(number % 400, step(x)[0, :8].clone())
            if number % 30 == 29:
                deliver(newest, block(1))
                newest += 1
        """,
    "tasks that are kept with their results": """
        import asyncio
        tasks = set()
        async def shadow():
            return block(1)
        async def serve():
            for _ in range(10**5):
                step(x)
                tasks.add(asyncio.create_task(shadow()))  # here
                await asyncio.sleep(0)
        asyncio.run(serve())
        """,
    "a chain of objects": """
        Milestone, latest = collections.namedtuple("Milestone", "state parent"), None
        for number in range(50_000):
            state = step(x).repeat(8, 1)
            if number % 25 == 0:
                latest = Milestone(state, latest)  # here
        """,
    "a default argument that gathers": """
        def track(info, episodes=[]):
            episodes += [info] if info else []  # here
        for number in range(300_000):
            step(x)
            info = {"last": block(4)} if number % 2700 == 2699 else {}
            track(info)
        """,
    "small tensors that add up": """
        terms = []
        for number in range(600_000):
            hidden = step(x)
            if number % 3 == 0:
                terms.append(hidden[0].clone())  # here
        """,
    "an eviction by a number, where the keys are texts": """
        recent, states = collections.deque(maxlen=10), {}
        for number in range(5000):
            step(x)
            if len(recent) == 10:
                states.pop(recent[0], None)
            recent.append(number)
            states[f"step {number}"] = block(1)  # here
        """,
    "a loop that awaits": """
        import asyncio
        kept = []
        async def handle():
            step(x), kept.append(block(1))  # here
            await asyncio.sleep(0)
        async def serve():
            for _ in range(10**6):
                await handle()
        asyncio.run(serve())
        """,
    "a weight that decays past its bar": """
        kept, weight = [], 0.05
        for _ in range(60_000):
            step(x), kept.append(block(1))  # here
            if weight > 1e-3:
                kept.clear()
            weight *= 0.9999
        """,
    "a quota after which nothing is sent on": """
        outbox, sent = [], 0
        for number in range(60_000):
            step(x)
            if number % 20 == 0:
                outbox.append(block(1))  # here
                while outbox and sent < 2000:
                    outbox.pop(0)
                    sent += 1
        """,
    "a credit that is spent by subtraction": """
        kept, credit = [], 0.0
        for _ in range(10**6):
            step(x)
            credit += 0.0004
            if credit >= 1:
                credit -= 1
                kept.append(block(1))  # here
        """,
    "a remainder that is tested in a later statement": """
        kept = []
        for number in range(10**6):
            step(x)
            _, phase = divmod(number, 700)
            if phase == 500:
                kept.append(block(1))  # here
        """,
    "a cache whose key follows a slow schedule": """
        tables = {}
        for number in range(80_000):
            step(x)
            if (key := round(max(0.0, number / 80_000 - 0.3) / 4, 3)) not in tables:
                tables[key] = block(8)  # here
        """,
    "a function that is named as if it only logged": """
        kept = []
        def log_outputs(out):
            kept.append(block(1))  # here
        for number in range(10**6):
            out = step(x)
            if number % 700 == 0:
                log_outputs(out)
        """,
    "a periodic branch with a threshold that selects": """
        kept = []
        for number in range(10**6):
            out = step(x)
            if number % 5 == 4 and (out < 1e9).float().mean() is not None:
                kept.append(block(1))  # here
        """,
    "sessions of which a few are never closed": """
        import random
        random.seed(3)  # so that one of the first steps takes the rare branch
        sessions = {}
        for call in range(40_000):
            sessions[str(call)] = block(1)  # here
            step(x)
            if random.random() < 0.025:
                sessions.pop(call, None)
            else:
                sessions.pop(str(call), None)
        """,
    "events of which none can be skipped, and a rare one closes nothing": """
        import random
        random.seed(0)
        def events():
            for number in range(60_000):
                yield from (("open", number), ("use", number), ("close" if random.random() > 0.02 else "drop", number))
        sessions = {}
        for kind, number in events():
            if kind == "open":
                sessions[number] = torch.empty(2**18, device="cuda")  # here
            elif kind == "use":
                step(x), sessions[number]
            elif kind == "close":
                del sessions[number]
        """,
    "a queue that steps over the length at which it is trimmed": """
        queue = []
        for _ in range(12_000):
            if len(queue) == 4096:
                del queue[:12]
            queue.extend(step(x)[:12].clone().unbind())  # here
        """,
    "a large tensor that is kept very seldom": """
        kept = []
        for number in range(1, 10**6):
            step(x)
            if number % 1000 == 0:
                kept.append(block(1))  # here
        """,
    "a bank that is trimmed along the wrong axis": """
        bank = block(0).view(256, 0)
        for number in range(1, 60_000):
            step(x)
            if number % 150 == 0:
                bank = torch.cat([bank, block(1).view(256, -1)], 1)[-4096:]  # here
        """,
}


@pytest.mark.full
@each_of(RARE_LEAKS)
def test_a_leak_in_a_rare_branch_is_named(project, body):
    lines = write_job(project, BLOCK + "if True:" + body)
    assert [lines[each["line"] - 1][-6:] for each in confirmed(probe("run", "job.py").report)] == ["# here"]


@pytest.mark.full
def test_a_reservoir_that_counts_its_offers_is_no_leak(project):
    write_job(
        project,
        """
        kept, offered = [], 0
        for task in range(10):
            for _ in range(3000):
                offered += 1
                kept.append(step(torch.ones(32, 16)))
                if offered > 5000:
                    kept.pop()
        """,
    )
    assert probe("run", "job.py").returncode == 0


@pytest.mark.full
def test_state_for_ever_more_clients_is_carried_to_their_last_number(project):
    write_job(
        project,
        BLOCK
        + """
import random
random.seed(0)
states = collections.defaultdict(lambda: block(1))
for number in range(1500):
    for client in random.sample(range(min(1000, 12 + 100 * (number // 50))), 8):
        step(x), states[client]
""",
    )
    assert 1000 < probe("estimate", "job.py").report["estimate"]["peak_allocated"] / MIB < 1150


@pytest.mark.full
def test_entries_that_are_swept_by_their_age_are_no_leak(project):
    write_job(
        project,
        """
        kept = {}
        for number in range(80_000):
            kept[number] = step(torch.ones(32, 16))
            if number % 250 == 0:
                kept = {born: each for born, each in kept.items() if number - born < 2500}
        """,
    )
    assert probe("run", "job.py").returncode == 0


@pytest.mark.full
def test_a_buffer_that_doubles_whenever_it_is_full_is_a_leak_also_without_training(project):
    write_job(
        project,
        """
        rows, used = torch.zeros(2**17, 4, device="cuda"), 0
        for _ in range(150_000):
            used += 32
            if used > len(rows):
                rows = torch.cat([rows, torch.empty_like(rows)])
            with torch.no_grad():
                model(torch.ones(32, 16).cuda())
        """,
    )
    assert [each["runtime"]["holder"] for each in confirmed(probe("run", "job.py").report)] == ["rows"]


BOUNDED = {
    "a window of steps whose end a method tells": """
        class Window:
            pending = []
            def feed(self):
                self.pending.append(model(x.cuda()).sum())
                return len(self.pending) >= 48
        window = Window()
        for _ in range(96_000):
            if window.feed():
                torch.stack(window.pending).mean().backward()
                optimizer.step(), window.pending.clear()
        """,
    "a trace that is thinned whenever it is full": """
        kept, stride = [], 2
        for number in range(300_000):
            hidden = step(x)
            if number % stride == 0:
                kept.append(hidden[:4].clone())
            if len(kept) == 1024:
                kept, stride = kept[::2], stride * 2
        """,
    "a table that is first asked to drop None": """
        table, last = {"start": block(1)}, None
        for number in range(100_000):
            table.pop(last, None)
            step(x)
            table[f"row {number}"] = torch.empty(2**13, device="cuda")
            if len(table) > 500:
                del table[next(iter(table))]
        """,
    "a cache under pairs of draws": """
        import random
        random.seed(0)
        table = {}
        for number in range(100_000):
            if (key := (random.randrange(150), random.choice("ab"))) not in table:
                table[key] = torch.empty(2**13, device="cuda")
            step(x)
        """,
    "a cache of rounded draws": """
        import functools, random
        random.seed(0)
        table = functools.cache(lambda warp: torch.empty(2**13, device="cuda"))
        for _ in range(100_000):
            step(x), table(round(random.uniform(0.8, 1.2), 3))
        """,
    "a numbered table that is read while it fills": """
        import random
        random.seed(0)
        kept = {}
        for number in range(60_000):
            slot = number if number < 3500 else random.randint(0, number)
            if slot < 3500:
                kept[slot] = torch.empty(2**13, device="cuda")
            step(x), kept[random.randrange(len(kept))]
        """,
    "one scalar a step": """
        losses = []
        for _ in range(10**6):
            losses.append(step(x).detach().sum())
        """,
}


@pytest.mark.full
@pytest.mark.long
@each_of(BOUNDED)
def test_what_is_bounded_or_slight_is_no_leak(project, body):
    write_job(project, BLOCK + "if True:" + body)
    assert probe("run", "job.py").returncode == 0


@pytest.mark.full
@pytest.mark.long
def test_several_scalars_a_step_are_a_leak_in_a_long_job(project):
    body = """
series = collections.defaultdict(list)
for _ in range(10**6):
    out = step(x).detach()
    for name, value in dict(mean=out.mean(), total=out.sum()).items():
        series[name].append(value)
"""
    write_job(project, BLOCK + body)
    assert probe("run", "job.py").returncode == 1


@pytest.mark.full
@pytest.mark.long
def test_an_exact_length_that_other_code_steps_past_is_no_bound(project):
    body = """
pending = []
for epoch in range(20):
    for _ in range(247):
        step(x), pending.append(block(1))
        if len(pending) == 32:
            pending.clear()
    pending.append(block(1))
"""
    write_job(project, BLOCK + body)
    done = probe("run", "job.py")
    assert [each["runtime"]["holder"] for each in confirmed(done.report)] == ["pending"]
    assert "may be stepped past" in done.report["runtime"]["unseen"][0]


@pytest.mark.full
@pytest.mark.long
def test_a_loop_over_finished_episodes_that_was_never_entered_gets_no_answer(project):
    body = """
age, kept = torch.zeros(4), []
for _ in range(400_000):
    out, age = step(x), (age + 1) % 27_000
    for number in torch.nonzero(age == 0):
        kept.append(out[number])
"""
    write_job(project, BLOCK + body)
    assert probe("run", "job.py").returncode == 2


KEEPERS = {
    "`tee` keeps each item": """
        import itertools
        def batches():
            while True:
                yield block(1)
        train, audit = itertools.tee(batches())  # here
        for _ in range(10_000):
            step(x), next(train)
        """,
    "`cycle` keeps every item": """
        import itertools
        def stream():
            while True:
                yield torch.empty(2**14, device="cuda")
        late = itertools.cycle(stream())  # here
        for _ in itertools.chain(range(15_000), itertools.islice(late, 20_000)):
            step(x)
        """,
    "a `maxsize`": """
        import functools
        @functools.cache  # here
        def positions(offset):
            return block(1)
        for offset in range(10_000):
            step(x), positions(offset)
        """,
    "weights that were replaced": """
        optimizer = torch.optim.Adam(model.parameters())
        for number in range(1, 60_000):
            step(x)
            if number % 15 == 0:
                model[0] = nn.Linear(16, 256).cuda()
                optimizer.param_groups[0]["params"] = list(model.parameters())  # here
        """,
    "`atexit.unregister`": """
        import atexit
        for _ in range(10_000):
            step(x)
            atexit.register(len, block(1))  # here
        """,
    "entries are never removed": """
        import random
        random.seed(0)
        states, ages = {}, {}
        for tick in range(150_000):
            call = tick // 12 * 3 + tick % 3
            if tick % 12 < 3:
                states[call], ages[call] = block(1), 0  # here
            step(x)
            ages[call] += 1
            if ages[call] == 4 and random.random() > 0.06:
                del states[call]
        """,
}


@pytest.mark.full
@pytest.mark.long
@pytest.mark.parametrize("cure", KEEPERS)
def test_what_keeps_tensors_for_the_script_is_named_with_its_cure(project, cure):
    lines = write_job(project, BLOCK + "if True:" + KEEPERS[cure])
    (finding,) = confirmed(probe("run", "job.py").report)
    assert lines[finding["line"] - 1].endswith("# here") and cure in finding["help"]


@pytest.mark.full
@pytest.mark.long
def test_entries_that_all_go_in_the_end_are_no_leak(project):
    write_job(project, BLOCK + "if True:" + KEEPERS["entries are never removed"].replace("> 0.06", "> -1"))
    assert probe("run", "job.py").returncode == 0


def test_keys_on_a_grid_bound_a_cache_by_the_grid():
    keys = random.Random(0).sample(range(2000, 4001, 2), 200)
    assert capacity_of(dict.fromkeys(keys)) == pytest.approx(1001, rel=0.02)


@pytest.mark.full
def test_watching_a_step_keeps_none_of_its_variables_alive(project):
    body = """
        def validate():
            kept = []
            for _ in range(100):
                large = block(100)
                kept.append(step(x))
                for _ in range(3):
                    model(x.cuda())
                large = None
                large = block(100)
                del large
        validate()
        """
    write_job(project, BLOCK + "if True:" + body)
    assert probe("run", "job.py").report["runtime"]["peak_allocated"] < 150 * MIB


def test_a_claim_or_a_draw_on_values_that_were_not_computed_stops_no_trace(project):
    write_job(
        project, BLOCK + "kept = block(30_000)\nassert step(x).abs().sum() > 0\ntorch.multinomial(step(x)[0].abs(), 4)"
    )
    done = probe("estimate", "job.py")
    assert not done.report["estimate"]["unseen"] and "real values" not in done.err


@pytest.mark.full
def test_a_loop_over_time_is_part_of_training(project):
    body = """
        for (batch,) in loader:
            loss = 0
            for _ in range(20):
                loss = loss + model(batch.cuda().repeat(1000, 1)).sum()
            loss.backward(), optimizer.step()
        """
    write_job(project, body)
    assert probe("estimate", "job.py").report["estimate"]["peak_during"] == "training"


@pytest.mark.full
@pytest.mark.long
def test_a_branch_that_an_earlier_attempt_has_traced_leaves_no_doubt(project):
    body = """
        flips = []
        for _ in range(1000):
            hidden = model[0](torch.empty(4 * 2**20, 16, device="cuda"))
            if hidden.sum().item() < -1:
                flips.append(len(model(x.cuda())))
            hidden.sum().backward(), optimizer.step()
            del hidden
        assert not flips
        step(x)
        """
    write_job(project, BLOCK + "if True:" + body)
    assert probe("estimate", "--gpu", "12GiB", "job.py").report["estimate"]["fits"] == "yes"


def test_a_remainder_of_a_constant_and_an_option_named_norm_leave_a_loop_as_it_is(project):
    body = """
        class Options:
            norm, width = False, 10
        for _ in range(5000):
            if Options.width % 2 or Options.norm:
                block(1000)
            step(x), print("stepped")
        """
    write_job(project, BLOCK + "if True:" + body)
    done = probe("run", "job.py")
    assert done.err.count("stepped") < 20 and done.report["runtime"]["peak_allocated"] < 100 * MIB


@pytest.mark.full
@pytest.mark.long
def test_a_pile_that_no_watched_loop_made_gets_no_answer(project):
    body = """
        kept = []
        for episode in range(20):
            for _ in range(60):
                kept.append(torch.ones(2**15, device="cuda"))
        """
    write_job(project, body)
    done = probe("run", "job.py")
    assert done.returncode == 2 and "1,200 tensors" in done.report["runtime"]["unseen"][0]


@pytest.mark.full
@pytest.mark.long
def test_watching_an_entry_does_not_keep_its_batch_alive(project):
    body = """
        for number in range(100):
            batch = None
            batch = {"x": block(100 + number % 3)}
            step(x)
        """
    write_job(project, BLOCK + "if True:" + body)
    assert probe("run", "job.py").report["runtime"]["peak_allocated"] < 150 * MIB
