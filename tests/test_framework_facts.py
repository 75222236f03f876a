"""What `knowledge/` assumes about frameworks, against the frameworks themselves."""

import pytest
import torch
from torch.utils.data import DataLoader

import memlint

pytestmark = pytest.mark.filterwarnings("ignore")


def test_which_lightning_hooks_run_without_grad(project):
    import lightning

    seen = {}

    def recording(name):
        def hook(self, *args, **kwargs):
            seen[name] = not torch.is_grad_enabled()
            return self.net(args[0]).mean() if name.endswith("_step") else None

        return hook

    hooks = {name: recording(name) for name in LIGHTNING_HOOKS if hasattr(lightning.LightningModule, name)}
    hooks["configure_optimizers"] = lambda self: torch.optim.SGD(self.parameters())
    task, loader = type("Task", (lightning.LightningModule,), hooks)(), DataLoader(torch.ones(2, 2))
    task.net = torch.nn.Linear(2, 2)
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    trainer.fit(task, loader, loader)
    trainer.test(task, loader)
    trainer.predict(task, loader)
    assert len(seen) == len(hooks) - 1
    assert seen == {name: LIGHTNING_HOOKS[name].grad_is_off for name in seen}


def test_torchmetrics_keeps_no_graph_in_a_sum():
    from torchmetrics import MeanMetric

    metric = MeanMetric()
    metric.update(torch.ones(1, requires_grad=True) * 2)
    assert not metric.mean_value.requires_grad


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
