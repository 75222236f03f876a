"""A library runs the training loop, and calls the user's code back."""

import pytest
from support import write
from training import confirmed, probe, write_job

pytestmark = pytest.mark.full
MIB = 2**20
COACH = {
    "site-packages/coach/__init__.py": "",
    "site-packages/coach/hooks.py": """\
class Every:
    def __init__(self, period, action):
        self.period, self.action = period, action
    def after_step(self, runner):
        if runner.steps % self.period == 0:
            self.action()
""",
    "site-packages/coach/buffers.py": """\
class Rollout:
    def __init__(self, size):
        self.size, self.position, self.is_full = size, 0, False
    def add(self):
        self.position += 1
        if self.position == self.size:
            self.is_full = True
""",
    "site-packages/coach/runner.py": """\
from . import buffers
class Runner:
    steps = 0
    def __init__(self, step, *hooks):
        self.step, self.hooks = step, hooks
    def fit(self, loader, epochs):
        for epoch in range(epochs):
            for (x,) in loader:
                try:
                    self.step(x)
                except ValueError:
                    self.failed.append(x.cuda())
                self.steps += 1
                for each in self.hooks:
                    each.after_step(self)
    def learn(self, policy, x, rounds):
        for _ in range(rounds):
            rollout, taken = buffers.Rollout(20_000), 0
            while taken < rollout.size:
                policy(x)
                rollout.add()
                taken += 1
            assert rollout.is_full
            self.step(x)
""",
}
WITH_COACH = """
sys.path.append(os.path.abspath("site-packages"))
from coach import hooks, runner
kept = []
def keep():
    kept.append(torch.zeros(2**20, device="cuda"))
"""


def coach(project, call):
    write(project, COACH)
    return write_job(project, WITH_COACH + call)


def peak():
    return probe("estimate", "job.py").report["estimate"]["peak_allocated"]


def test_what_a_rare_hook_keeps_is_carried_to_the_last_epoch(project):
    coach(project, "runner.Runner(step, hooks.Every(100, keep)).fit(loader, 500)")
    assert peak() == pytest.approx(1000 * 4 * MIB, rel=0.02)


@pytest.mark.long
def test_run_weighs_a_hook_by_its_own_period_and_not_by_a_loggers(project):
    lines = coach(project, "runner.Runner(step, hooks.Every(10, list), hooks.Every(100, keep)).fit(loader, 500)")
    (finding,) = confirmed(probe("run", "job.py").report)
    assert "kept.append" in lines[finding["line"] - 1]
    assert "41.0 KiB" in finding["message"] or "8.00 MiB" in finding["message"]


@pytest.mark.long
def test_a_hook_that_keeps_nothing_is_no_leak_nor_is_the_librarys_own_handler(project):
    coach(project, "runner.Runner(step, hooks.Every(100, lambda: (keep(), kept.clear()))).fit(loader, 500)")
    assert probe("run", "job.py").returncode == 0


@pytest.mark.long
def test_a_librarys_buffer_is_full_after_its_shortened_rollout(project):
    coach(project, "runner.Runner(step).learn(model, torch.ones(1, 16).cuda(), 500)")
    done = probe("estimate", "job.py")
    assert done.returncode == 0 and "failed" not in done.err


@pytest.mark.long
@pytest.mark.parametrize(
    ("event", "epochs", "times"),
    [
        ("ITERATION_COMPLETED(every=100)", 300, 600),
        ("ITERATION_COMPLETED(every=20)", 1, 10),
        ("EPOCH_COMPLETED(every=10)", 3000, 300),
        ("EPOCH_STARTED(once=300)", 500, 1),
    ],
)
def test_ignites_filtered_events_fire_as_often_as_in_the_real_run(project, event, epochs, times):
    body = f"""
    from ignite.engine import Engine, Events
    kept, trainer = [], Engine(lambda engine, batch: step(batch[0]).sum().item())
    trainer.add_event_handler(Events.{event}, lambda: kept.append(torch.zeros(2**28, device="cuda")))
    trainer.run(loader, max_epochs={epochs})
    """
    write_job(project, body)
    assert peak() == pytest.approx(times * 2**30, rel=0.03)


@pytest.mark.long
def test_early_stopping_in_keras_does_not_hide_what_later_epochs_keep(project):
    body = """
    os.environ["KERAS_BACKEND"] = "torch"
    import keras, numpy
    net, kept = keras.Sequential([keras.Input((16,)), keras.layers.Dense(1)]), []
    net.compile(keras.optimizers.SGD(0.0), "mse")
    keep = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: kept.append(torch.zeros(2**24, device="cuda")))
    x, stop = numpy.ones((640, 16), "float32"), keras.callbacks.EarlyStopping(patience=1)
    net.fit(x, x[:, :1], epochs=200, validation_split=0.1, verbose=0, callbacks=[keep, stop])
    """
    write_job(project, body)
    done = probe("estimate", "--gpu", "4GiB", "job.py")
    assert done.report["estimate"]["fits"] == "no" and "could not be searched" not in done.out


@pytest.mark.long
def test_a_failure_inside_the_one_call_that_does_the_job_is_no_fit(project):
    library = """\
import torch
def pipeline():
    model = torch.nn.Linear(16, 16).cuda()
    for (x,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(640, 16))):
        model(x.cuda())
    raise ValueError("no such metric")
"""
    write(project, {"site-packages/whole.py": library})
    write_job(project, 'sys.path.append(os.path.abspath("site-packages"))\nimport whole\nwhole.pipeline()')
    done = probe("estimate", "--gpu", "4GiB", "job.py")
    assert done.returncode == 2 and "no such metric" in done.err


@pytest.mark.long
def test_a_librarys_loop_without_a_loader_is_found_by_the_steps_that_it_asks_for(project):
    coach(project, "runner.Runner(step, hooks.Every(100, keep)).fit([(torch.ones(32, 16),)] * 2000, 50)")
    assert peak() == pytest.approx(1000 * 4 * MIB, rel=0.02)


@pytest.mark.long
@pytest.mark.parametrize(("key", "code"), [("trial.number", 1), ("'latest'", 0)])
def test_what_each_of_optunas_trials_keeps_is_seen(project, key, code):
    body = f"""
    import optuna
    kept = {{}}
    def objective(trial):
        for (x,) in loader:
            step(x)
        kept[{key}] = torch.zeros(2**23, device="cuda")
        return trial.suggest_float("rate", 0, 1)
    optuna.create_study().optimize(objective, n_trials=80)
    """
    write_job(project, body)
    assert probe("run", "job.py").returncode == code


@pytest.mark.long
@pytest.mark.parametrize(("then", "code"), [("kept.clear()", 0), ("len(kept)", 1)])
def test_what_a_handler_empties_every_few_epochs_is_no_leak(project, then, code):
    body = f"""
    from ignite.engine import Engine, Events
    kept, trainer = [], Engine(lambda engine, batch: step(batch[0]).sum().item())
    keep = lambda: kept.append(torch.zeros(2**19, device="cuda"))
    trainer.add_event_handler(Events.ITERATION_COMPLETED(every=20), keep)
    trainer.add_event_handler(Events.EPOCH_COMPLETED(every=4), lambda: {then})
    trainer.run(DataLoader(loader.dataset, 128), max_epochs=100)
    """
    write_job(project, body)
    assert probe("run", "job.py").returncode == code


@pytest.mark.long
def test_a_batch_is_not_advised_from_a_trace_that_ended_at_a_librarys_loop(project):
    call = """
data = DataLoader(loader.dataset, 32, shuffle=True)
for (x,) in data:
    step(x)
    break
if len(x) > 32:
    runner.Runner(step, hooks.Every(2, keep)).fit(data, 5000)
"""
    coach(project, call)
    assert probe("estimate", "--gpu", "4GiB", "job.py").report["estimate"]["max_batch_size"] in (32, None)
