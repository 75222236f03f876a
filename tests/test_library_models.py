"""The built-in models, against the libraries that they describe."""

import gc
import importlib
import itertools
import re
import weakref

import pytest
import torch
from torch.utils.data import DataLoader

import memlint
from memlint.models.library import builtin_files, library_with
from memlint.models.schema import Kind, Tag

pytestmark = pytest.mark.filterwarnings("ignore")
LIBRARY = library_with()
TINY = {"vocab_size": 11, "num_hidden_layers": 1, "hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
# A model spells a name in one way, wherever the library exports it.
EXPORTED_BY = {
    "torch": {"torch.nn": ["torch.nn", "torch.nn.parallel"], "torch.autograd": ["torch.autograd.function"]},
    "lightning": {"lightning": ["lightning.pytorch", "lightning.pytorch.callbacks", "lightning.fabric"]},
    "torchmetrics": {"torchmetrics": ["torchmetrics", "torchmetrics.classification", "torchmetrics.image"]},
    "ignite": {"ignite": ["ignite", "ignite.engine", "ignite.metrics"]},
    "keras": {"keras": ["keras", "keras.models"]},
}
ONLY_IN_OLDER_RELEASES = re.compile(
    r"transformers\.AdamW|trl\.create_reference_model|lightning\.LightningModule\.\w+_(step|epoch)_end"
)
NEEDS_EXTRA = ["peft", "trl", "diffusers", "ignite", "sentence_transformers", "optuna", "keras"]


@pytest.fixture(autouse=True)
def keras_on_torch(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")


def written_out(rows):
    """The names of the rows that have no wildcard."""
    for row in rows:
        choices = [each.split(",") for each in re.split("[{}]", row.pattern.text)]
        yield from (name for each in itertools.product(*choices) if not re.search(r"[*\[]", name := "".join(each)))


def exists(name):
    places = EXPORTED_BY.get(name.partition(".")[0], {})
    spellings = [name.replace(start, each, 1) for start, modules in places.items() for each in modules]
    for parts in (each.split(".") for each in (name, *spellings)):
        for split in range(len(parts), 0, -1):
            try:
                found = importlib.import_module(".".join(parts[:split]))
                for attribute in parts[split:]:
                    found = getattr(found, attribute)
                return True
            except (ImportError, AttributeError):
                continue
    return False


@pytest.mark.parametrize(
    "library",
    ["torch", "lightning", "transformers", "accelerate", "torchmetrics"]
    + [pytest.param(each, marks=pytest.mark.full) for each in NEEDS_EXTRA],
)
def test_each_name_exists(library):
    model = builtin_files()[library]
    names = [each for each in written_out([*model.calls, *model.hooks]) if each.startswith(f"{library}.")]
    assert names
    assert [each for each in names if not exists(each) and not ONLY_IN_OLDER_RELEASES.fullmatch(each)] == []


def test_which_of_torchs_modules_have_weights():
    checked = 0
    for name in dir(torch.nn):
        kind, made = LIBRARY.call(f"torch.nn.{name}").returns, getattr(torch.nn, name)
        for arguments in ((), (2,), (2, 2), (2, 2, 2)) if kind in (Kind.LAYER, Kind.LOSS) else ():
            try:
                weights = list(made(*arguments).parameters())
            except (TypeError, ValueError, AssertionError):
                continue
            assert not weights or name in ("AdaptiveLogSoftmaxWithLoss", "LinearCrossEntropyLoss"), name
            checked += 1
            break
    assert checked > 80


def test_lightnings_hooks(project):
    import lightning

    modes, handed = {}, {}

    def recording(name):
        def hook(self, *args, **kwargs):
            modes[name] = torch.is_grad_enabled()
            if name == "on_train_batch_end":
                handed.update({key: each.requires_grad for key, each in args[0].items()})
            return {"loss": self.net(args[0]).mean(), "out": self.net(args[0])} if name.endswith("_step") else None

        return hook

    hooks = {name: LIBRARY.hook("lightning.LightningModule", name) for name in dir(lightning.LightningModule)}
    methods = {name: recording(name) for name, hook in hooks.items() if hook}
    task = type("Task", (lightning.LightningModule,), methods)()
    task.net, task.configure_optimizers = torch.nn.Linear(2, 2), lambda: torch.optim.SGD(task.parameters())
    trainer, loader = lightning.Trainer(accelerator="cpu", max_epochs=1, barebones=True), DataLoader(torch.ones(2, 2))
    trainer.fit(task, loader, loader)
    trainer.test(task, loader)
    trainer.predict(task, loader)
    assert modes == {name: hooks[name].grad for name in methods}
    assert handed == {"loss": False, "out": True}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((each, {"task": "binary"}) for each in ("AUROC", "ROC", "AveragePrecision", "PrecisionRecallCurve")),
        ("AUROC", {"task": "binary", "thresholds": 5}),
        ("Accuracy", {"task": "binary"}),
        *((each, {}) for each in ("SpearmanCorrCoef", "KendallRankCorrCoef", "CosineSimilarity", "MeanSquaredError")),
    ],
)
def test_which_metrics_keep_a_graph(name, options):
    import torchmetrics

    metric, shape = getattr(torchmetrics, name)(**options), (4, 2) if name == "CosineSimilarity" else (4,)
    scores = torch.rand(shape, requires_grad=True).exp() / 3
    metric.update(scores, torch.ones(shape, dtype=torch.long if options else torch.float))
    states = [
        each for state in metric.metric_state.values() for each in (state if isinstance(state, list) else [state])
    ]
    model = LIBRARY.method_of([f"torchmetrics.{name}"], "update")
    is_kept = bool(model.keeps) and options.keys().isdisjoint(model.unless)
    assert any(each.requires_grad for each in states) == is_kept


@pytest.mark.parametrize(
    "name",
    ["BinaryAUROC", "BinaryROC", "BinaryAveragePrecision", "BinaryCalibrationError", "BinaryAccuracy", "BinaryF1Score"],
)
def test_which_metrics_store_their_inputs_past_compute(name):
    from torchmetrics import classification

    metric, sizes = getattr(classification, name)(), []
    for _ in range(2):
        metric.update(torch.rand(4), torch.tensor([0, 1, 0, 1]))
        metric.compute()
        sizes.append(sum(len(each) for each in metric.metric_state.values()))
    assert (sizes[1] > sizes[0]) == (Tag.STORES_INPUTS in LIBRARY.call(f"torchmetrics.classification.{name}").tags)


def test_checkpointing_works_only_in_train_mode():
    model, ids = tiny_language_model(), torch.ones(1, 8, dtype=torch.long)

    def tensors_saved():
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
            model(ids, use_cache=False)
        return len(saved)

    plain = tensors_saved()
    model.gradient_checkpointing_enable()
    model.eval()
    assert tensors_saved() == plain
    model.train()
    assert tensors_saved() < plain


def test_an_accelerator_keeps_what_it_prepares_until_it_is_told():
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    model = weakref.ref(accelerator.prepare(torch.nn.Linear(2, 2)))
    gc.collect()
    assert model() is not None
    accelerator.free_memory()
    assert model() is None


def tiny_language_model(folder=None):
    import transformers

    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model("llama", **TINY))
    return model if folder is None else model.save_pretrained(folder) or model.from_pretrained(folder)


def test_a_pretrained_model_comes_in_eval_mode_and_generates_without_grad(tmp_path):
    assert tiny_language_model().training != LIBRARY.call("transformers.AutoModel.from_config").eval
    model, modes = tiny_language_model(tmp_path), []
    assert model.training != LIBRARY.call("transformers.AutoModel.from_pretrained").eval
    model.register_forward_hook(lambda *details: modes.append(torch.is_grad_enabled()))
    model.generate(torch.ones(1, 2, dtype=torch.long), max_new_tokens=1)
    assert modes == [LIBRARY.method("generate").grad]


@pytest.mark.full
@pytest.mark.parametrize("options", [{}, {"is_trainable": True}])
def test_a_loaded_adapter_is_frozen_unless_it_is_asked_to_train(tmp_path, options):
    import peft

    peft.get_peft_model(tiny_language_model(), peft.LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path)
    loaded = peft.PeftModel.from_pretrained(tiny_language_model(), tmp_path, **options)
    model = LIBRARY.call("peft.PeftModel.from_pretrained")
    is_frozen = model.frozen and options.keys().isdisjoint(model.unless)
    assert any(each.requires_grad for each in loaded.parameters()) != is_frozen


@pytest.mark.full
def test_trls_reference_model_is_frozen_and_its_trainers_are_those_of_transformers():
    import transformers
    import trl
    from trl.experimental.utils import create_reference_model

    reference = create_reference_model(tiny_language_model())
    model = LIBRARY.call("trl.experimental.utils.create_reference_model")
    assert (any(each.requires_grad for each in reference.parameters()), reference.training) == (
        not model.frozen,
        not model.eval,
    )
    assert (
        issubclass(trl.SFTTrainer, transformers.Trainer) and Tag.GATHERS_LOGITS in LIBRARY.call("trl.SFTTrainer").tags
    )


@pytest.mark.full
def test_an_autoencoder_decodes_with_grad_and_a_pipeline_runs_without():
    import diffusers

    autoencoder = diffusers.AutoencoderKL(block_out_channels=(32,))
    decoded = autoencoder.decode(torch.ones(1, 4, 2, 2)).sample
    assert decoded.requires_grad == LIBRARY.method_of(["diffusers.AutoencoderKL"], "decode").forward
    blocks = {"block_out_channels": (32,), "down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    unet, modes = diffusers.UNet2DModel(sample_size=4, **blocks), []
    unet.register_forward_hook(lambda *details: modes.append(torch.is_grad_enabled()))
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler())(num_inference_steps=1)
    assert modes == [LIBRARY.method_of(["diffusers.DDPMPipeline"], "__call__").grad]


@pytest.mark.full
def test_a_sentence_transformer_encodes_without_grad():
    from sentence_transformers import SentenceTransformer, models

    words, modes = models.BoW(["memory", "leak"]), []
    model = SentenceTransformer(modules=[words, dense := models.Dense(2, 2)], device="cpu")
    dense.register_forward_hook(lambda *details: modes.append(torch.is_grad_enabled()))
    model.encode(["memory leak"])
    assert modes == [LIBRARY.method_of(["sentence_transformers.SentenceTransformer"], "encode").grad]


@pytest.mark.full
def test_ignite_and_optuna_repeat_their_function_with_grad_on():
    import optuna
    from ignite.engine import Engine
    from ignite.metrics import Metric

    modes = []

    def note(*details):
        modes.append(torch.is_grad_enabled())
        return 0.0

    keyword = LIBRARY.call("optuna.Study.optimize").repeats[-1]
    optuna.create_study().optimize(**{keyword: note}, n_trials=2)
    engine = Engine(**{LIBRARY.call("ignite.engine.Engine").repeats[-1]: note})
    type("Noting", (Metric,), {"update": note, "reset": lambda self: None, "compute": lambda self: 0})().attach(
        engine, ""
    )
    engine.run([1])
    assert modes == [True, True, True, LIBRARY.hook("ignite.metrics.Metric", "update").grad]


@pytest.mark.full
def test_which_of_keras_calls_make_a_model():
    import keras

    made = {
        "Sequential": keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]),
        "layers.Dense": keras.layers.Dense(1),
    }
    made["models.clone_model"] = keras.models.clone_model(made["Sequential"])
    for name, each in made.items():
        assert isinstance(each, keras.Model) == (
            Tag.KERAS_MODEL in LIBRARY.call(LIBRARY.canonical(f"keras.{name}")).tags
        )


def test_a_scaled_loss_keeps_its_graph():
    weight = torch.ones(1, requires_grad=True)
    torch.amp.GradScaler("cpu", init_scale=4).scale(weight.sum()).backward()
    assert weight.grad == 4


def test_accelerators_backward_frees_the_graph():
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    loss = torch.ones(1, requires_grad=True).exp().sum()
    accelerator.backward(loss)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


@pytest.mark.parametrize("family", ["t5", "gpt2", "mixtral"])
def test_the_advice_for_a_trainers_logits_runs(project, family):
    import transformers

    text = "import transformers as t\nt.Trainer(t.AutoModelForCausalLM.from_pretrained(n), compute_metrics=f)"
    (finding,) = memlint.check_source(text).findings
    advice = eval(finding.help.rpartition("preprocess_logits_for_metrics=")[2].rstrip("`"))
    sizes = {"vocab_size": 11, "num_hidden_layers": 1, "hidden_size": 8, "num_attention_heads": 1}
    sizes |= (
        {"output_router_logits": True, "num_key_value_heads": 1, "intermediate_size": 8} if family == "mixtral" else {}
    )
    config = transformers.AutoConfig.for_model(family, decoder_start_token_id=0, **sizes)
    model = (transformers.AutoModelForSeq2SeqLM if family == "t5" else transformers.AutoModelForCausalLM).from_config(
        config
    )
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments("out", use_cpu=True, report_to=[]),
        compute_metrics=lambda prediction: {"shape": list(prediction.predictions.shape)},
        preprocess_logits_for_metrics=advice,
    )
    assert trainer.evaluate([{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 4)["eval_shape"] == [4, 3]
