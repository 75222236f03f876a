"""What public training scripts do, and a trial must take in its stride."""

import pytest
from support import run_cli, write
from training import probe, write_job

from memlint.probe.loops import sources
from memlint.probe.loops.conditions import Condition, Trend
from memlint.probe.loops.passes import Loop, Pass, Step

MIB = 2**20


def estimate(*options):
    return probe("estimate", *options, "job.py").report["estimate"]


def test_own_files_may_bear_the_names_of_libraries(project):
    own = """\
import torch
from torch.utils.data import Dataset
class Rows(Dataset):
    def __len__(self):
        return 200
    def __getitem__(self, index):
        return torch.ones(2**16 if index == 77 else 8, 16)
"""
    write(project, {"datasets.py": own, "wandb.py": "def init():\n    pass\n", "lightning.py": ""})
    write_job(project, "import datasets, lightning, wandb\nwandb.init()\nfor x in DataLoader(datasets.Rows()): step(x)")
    result = estimate()
    assert result["input_shape"] == [1, 2**16, 16] and not result["unseen"]


@pytest.mark.full
@pytest.mark.long
def test_a_model_may_give_parameters_another_meaning_and_take_arrays(project):
    body = """
    class Learner(nn.Module):
        def __init__(self):
            super().__init__()
            self.vars = nn.ParameterList([nn.Parameter(torch.ones(16, 2**14))])
        def parameters(self):
            return self.vars
        def forward(self, x):
            return torch.as_tensor(x).cuda() @ self.vars[0]
    learner = Learner().cuda()
    model(torch.ones(1, 16).cuda())
    for _ in range(100):
        learner(torch.ones(128, 16).numpy()).sum().backward()
    """
    write_job(project, body)
    result = estimate()
    assert result["input_shape"] == [128, 16] and result["parts"]["weights"] == pytest.approx(MIB, rel=0.1)


@pytest.mark.full
def test_a_mapped_function_is_pickled_without_the_probe(project):
    body = """
    import dill
    def clip(row):
        return {"y": row["x"] if row["x"] < 5 else 5}
    large = nn.Linear(2048, 2048).cuda()
    assert len(dill.dumps(clip, recurse=True)) < 2**20 or sys.exit("it holds the model")
    step(torch.ones(4, 16))
    """
    write_job(project, body)
    assert probe("estimate", "job.py").returncode == 0


def test_a_branch_that_a_jump_lands_on_is_judged_by_the_step_after_it():
    """In StarGAN every branch falls on a step of the generator, and each looked like a ramp beside the one before."""
    current = Pass(Loop(1, None, None, may_advance=True, may_cut=True), Step(0, 0))
    branch = Trend(Condition(("job.py", 1, 1), sources.TestSource(), "Eq", modulus=5))

    def run(level, peak, *, lands):
        current.has_just_skipped = lands
        current.step = Step(0, 0, peak, periods=[5] * lands, visited=[branch] * lands)
        current.record(level, 0)

    for _ in range(4):
        run(1600, 2000, lands=False)
    for _ in range(10):
        run(800, 2600, lands=True)
    assert not current.is_settled(3)
    run(1600, 2000, lands=False)
    assert current.is_settled(3) and not (branch.has_kept or branch.has_widened)


@pytest.mark.full
@pytest.mark.long
def test_a_loader_that_is_started_again_and_lists_of_numbers_raise_no_doubt(project):
    body = """
    batches, spans = iter(loader), []
    for index in range(100):
        try:
            (x,) = next(batches)
        except StopIteration:
            batches = iter(loader)
            (x,) = next(batches)
        span = [index, index + 1]
        if step(x).isnan().any():
            time.sleep(0)
            spans.append(span)
    """
    write_job(project, body)
    done = run_cli("run", "--device", "virtual", "job.py")
    assert done.returncode == 0 and "not reached" not in done.out


@pytest.mark.full
@pytest.mark.long
def test_one_batch_of_validation_beside_the_training_loop_is_evaluation(project):
    body = """
    for epoch in range(10):
        for (x,) in loader:
            step(x)
        with torch.no_grad():
            model(loader.dataset.tensors[0].cuda())
    """
    write_job(project, body)
    assert ", during evaluation (input 6400 x 16)" in run_cli("estimate", "job.py").out


@pytest.mark.full
@pytest.mark.long
def test_chunks_inside_chunks_are_part_of_training(project):
    body = """
    def render(rays):
        return torch.cat([model(each) for each in rays.split(1024)])
    for index in range(100):
        colours = [render(each) for each in torch.ones(4096, 16).cuda().split(4096)]
        torch.cat(colours).sum().backward()
    """
    write_job(project, body)
    assert estimate()["peak_during"] == "training"


@pytest.mark.full
@pytest.mark.long
def test_a_largest_batch_that_is_the_whole_data_set_says_so(project):
    write_job(project, "for (x,) in loader:\n    step(x)\n")
    result = estimate("--gpu", "12GiB")
    assert result["max_batch_size"] == 6400 and any("more than 6,400 may fit" in each for each in result["caveats"])


@pytest.mark.full
@pytest.mark.long
def test_the_same_layer_of_repeated_blocks_is_shown_once(project):
    body = """
    def block():
        return nn.Sequential(collections.OrderedDict(up=nn.Linear(16, 4096), down=nn.Linear(4096, 16)))
    deep = nn.Sequential(collections.OrderedDict(blocks=nn.Sequential(*[block() for _ in range(8)]))).cuda()
    deep(torch.ones(512, 16).cuda()).sum().backward()
    """
    write_job(project, body)
    shown = run_cli("estimate", "job.py").out
    assert "blocks.*.up (Linear)" in shown and "blocks.0" not in shown


@pytest.mark.full
@pytest.mark.long
def test_weights_go_by_their_models_name_beside_a_loop_over_param_groups(project):
    write_job(project, "for (x,) in loader:\n    for group in optimizer.param_groups:\n        step(x)\n")
    names = [each["name"] for each in probe("run", "job.py").report["runtime"]["holders"]]
    assert "model" in names and not any("group" in each for each in names)


@pytest.mark.full
@pytest.mark.long
def test_the_position_in_a_batch_is_never_left_to_chance(project):
    body = """
    def predict():
        columns = [[], []]
        for (x,) in DataLoader(loader.dataset, 3200):
            for position, part in enumerate([x, x[:, 0]]):
                if position == 0:
                    part = model(part.cuda()).detach()
                columns[position].append(part.cpu())
        return [torch.cat(each) for each in columns]
    for epoch in range(60):
        late = torch.empty(2**20 * (epoch > 0), device="cuda")
        for (x,) in loader:
            step(x)
        predict()
    """
    write_job(project, body)
    assert "failed" not in probe("estimate", "job.py").err


@pytest.mark.full
@pytest.mark.long
def test_a_count_never_reaches_an_infinite_limit(project):
    body = """
    most_steps, has_ended = float("inf"), False
    for index, (x,) in enumerate(loader):
        step(x)
        if index >= most_steps:
            has_ended = torch.empty(2**30, device="cuda")
    """
    write_job(project, body)
    assert estimate()["peak_allocated"] < 100 * MIB


@pytest.mark.full
@pytest.mark.long
def test_a_window_of_frames_that_starts_full_stays_bounded(project):
    body = """
    import random
    frames, is_done = collections.deque(maxlen=4), True
    for index in range(50_000_000):
        if is_done:
            frames.extend(torch.zeros(2**10, 16, device="cuda") for _ in range(4))
        step(torch.cat(list(frames)))
        frames.append(torch.ones(2**10, 16, device="cuda"))
        is_done = random.random() < 0.005
    """
    write_job(project, body)
    assert estimate()["peak_allocated"] < 64 * MIB


@pytest.mark.full
@pytest.mark.long
def test_a_sampler_that_waits_for_what_the_skipped_steps_would_have_stored_ends_no_trial(project):
    body = """
    import numpy as np
    stored = np.zeros(10**5)
    def sample():
        while True:
            if stored[np.random.randint(3000, 4000)]:
                return torch.ones(4096, 16)
    for index in range(100_000):
        stored[index] = 1
        model[0](torch.ones(16, device="cuda").detach())
        if index >= 4000:
            step(sample())
    """
    write_job(project, body)
    result = estimate("--timeout", "200")
    assert result["input_shape"] == [4096, 16] and not result["unseen"]


@pytest.mark.full
@pytest.mark.long
def test_a_teachers_passes_in_every_step_are_training_and_a_labelling_pass_is_not_its_loader(project):
    body = """
    for index, (x,) in enumerate(loader):
        with torch.no_grad():
            for (whole,) in DataLoader(loader.dataset, 96) if index == 0 else ():
                model(whole.cuda())
            for _ in range(4):
                model(x.cuda().repeat(64, 1))
        step(x)
    """
    write_job(project, body)
    result = estimate()
    assert (result["peak_during"], result["batch_size"]) == ("training", 32)


@pytest.mark.full
@pytest.mark.long
def test_a_check_of_a_files_header_is_not_forced(project):
    body = """
    import numpy as np
    def read(header):
        if header[0] != 202021.25:
            print("this is no flow")
            return None
        return np.ones((32, 16), np.float32)
    for index in range(1000):
        step(torch.from_numpy(read(np.array([202021.25, index]))))
    """
    write_job(project, body)
    assert "failed" not in probe("estimate", "job.py").err


def test_what_a_function_of_torch_makes_by_itself_lies_beside_its_input(project):
    body = """
    rnn, x = nn.utils.rnn, torch.ones(8, 8, device="cuda")
    made = {
        "one_hot": nn.functional.one_hot(x.long(), 9),
        "padded": rnn.pad_sequence([x, x[:5]]),
        "unpacked": rnn.pad_packed_sequence(rnn.pack_sequence([x, x[:5]]))[0],
        "vander": torch.vander(x[0]),
    }
    on_host = [name for name, each in made.items() if not each.is_cuda]
    if on_host or nn.functional.one_hot(x.long().cpu(), 9).is_cuda:
        sys.exit(str(on_host))
    step(torch.ones(2, 16))
    """
    write_job(project, body)
    assert probe("estimate", "job.py").returncode == 0


@pytest.mark.full
@pytest.mark.long
def test_a_branch_on_a_span_of_time_is_taken(project):
    body = """
    from datetime import datetime, timedelta
    started = scored = datetime.now()
    while datetime.now() - started < timedelta(hours=4):
        step(torch.ones(32, 16))
        if datetime.now() - scored >= timedelta(minutes=30):
            model(torch.ones(2**20, 16, device="cuda"))
            scored = datetime.now()
    """
    write_job(project, body)
    assert estimate()["peak_allocated"] > 2**30


@pytest.mark.full
@pytest.mark.long
def test_a_librarys_list_is_as_long_as_its_shortened_loop_would_have_left_it(project):
    library = """\
def encode(model, rows):
    found = []
    for start in range(0, len(rows), 2):
        found.extend(model(rows[start : start + 2]).detach())
    return [found[each] for each in reversed(range(len(rows)))]
"""
    write(project, {"site-packages/encoder.py": library})
    body = """
    sys.path.append(os.path.abspath("site-packages"))
    import encoder
    encoder.encode(model, torch.ones(16_000, 16).cuda())
    """
    write_job(project, body)
    done = probe("estimate", "job.py")
    assert "A long loop lies in encoder" in done.err and "failed" not in done.err and done.returncode == 0


@pytest.mark.full
@pytest.mark.long
@pytest.mark.parametrize("arm", ["rows = len(scores) * 2**19; return rows", "return 2**20", "return LARGE"])
def test_a_size_that_a_function_of_arrays_picks_is_still_explored(project, arm):
    body = f"""
    import numpy as np
    LARGE = 2**20
    def size(scores):
        if scores.mean() > 0.9:
            {arm}
        return 32
    for index in range(5000):
        step(torch.ones(size(np.ones(2) * np.sin(index) / 100), 16))
    """
    write_job(project, body)
    assert estimate()["input_shape"] == [2**20, 16]


@pytest.mark.full
@pytest.mark.long
def test_settings_that_are_kept_from_locals_stay_as_they_were(project):
    body = """
    def train(rate=0.1, epochs=30):
        config = locals()
        locals()["extra"] = 1
        for epoch in range(epochs):
            for (x,) in loader:
                step(x)
                assert config == {"rate": 0.1, "epochs": 30} and locals()["extra"]
    train()
    """
    write_job(project, body)
    assert probe("estimate", "job.py").returncode == 0


@pytest.mark.full
@pytest.mark.long
def test_values_that_were_not_computed_do_not_trip_a_guard_against_divergence(project):
    body = """
    import math
    for (x,) in loader:
        hidden = step(x)
        total = hidden.abs().sum()
        if not math.isfinite((hidden.sum() / total + total.log()).item()):
            sys.exit(1)
    """
    write_job(project, body)
    assert probe("estimate", "job.py").returncode == 0


@pytest.mark.full
@pytest.mark.long
def test_early_stopping_that_counts_every_epoch_does_not_end_the_trial(project):
    body = """
    kept, best, waited, patience = [], float("inf"), 0, 1
    for epoch in range(200):
        for (x,) in loader:
            step(x)
        kept.append(torch.zeros(2**24, device="cuda"))
        score = float(model(torch.ones(1, 16).cuda()).sum() * 0)
        waited += 1
        if score < best:
            best, waited = score, 0
        if waited >= patience:
            break
    """
    write_job(project, body)
    assert estimate("--gpu", "4GiB")["fits"] == "no"


@pytest.mark.full
@pytest.mark.long
def test_a_sample_of_whole_numbers_may_give_the_size_that_collating_makes(project):
    body = """
    graphs = [(20 + each % 50, each % 6) for each in range(20_000)]
    graphs[13_711] = 2**15, 0
    collate = lambda items: torch.ones(len(items) * max(size for size, _ in items), 16)
    for x in DataLoader(graphs, 32, shuffle=True, collate_fn=collate):
        step(x)
    """
    write_job(project, body)
    assert estimate()["peak_allocated"] > 2**30


@pytest.mark.full
@pytest.mark.long
@pytest.mark.parametrize(("width", "code"), [(2**11, 1), (2**4, 0)])
def test_a_cache_that_only_its_keys_bound_fails_a_run_where_it_takes_gigabytes(project, width, code):
    body = f"""
    import functools, random
    @functools.lru_cache(maxsize=None)
    def bias(length):
        return torch.zeros(length, {width}, device="cuda")
    for _ in range(12_000):
        bias(random.randint(200, 900))
        step(torch.ones(32, 16))
    """
    write_job(project, body)
    assert probe("run", "job.py").returncode == code


@pytest.mark.full
@pytest.mark.long
def test_small_tensors_that_each_epoch_overwrites_are_no_leak(project):
    body = """
    import lightning
    class Ensembler(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.previous = nn.Linear(16, 10), {}
        def training_step(self, batch, position):
            for row, each in enumerate((logits := self.net(batch[0])).detach()):
                self.previous[position * 32 + row] = each.clone()
            return logits.sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)
    lightning.Trainer(max_epochs=40, logger=False, enable_checkpointing=False).fit(Ensembler(), loader)
    """
    write_job(project, body)
    assert probe("run", "job.py").returncode == 0
