"""A transformers `Trainer` gathers all the logits of a language model for `compute_metrics`.

## Why it matters

Logits are samples times tokens times vocabulary. For 1,000 samples of 512 tokens and 50,000 words that is 95 GiB, and
`Trainer` joins them on the GPU. With `eval_accumulation_steps` they go to host memory instead, and this is a note.

## Example

```python
def build(name, args, accuracy):
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    return transformers.Trainer(model, transformers.TrainingArguments("out"), compute_metrics=accuracy)
```

## Use instead

```python
def build(name, args, accuracy):
    model = transformers.AutoModelForCausalLM.from_pretrained(name)

    def token_ids(output, labels):
        return next(t for t in (output if isinstance(output, tuple) else [output]) if t.ndim == 3).argmax(-1)

    return transformers.Trainer(
        model,
        transformers.TrainingArguments("out"),
        compute_metrics=accuracy,
        preprocess_logits_for_metrics=token_ids,
    )
```

`compute_metrics` then gets token ids, and must not take an `argmax` of its own. Models with an encoder, such as T5,
and mixtures of experts return a tuple, in which the logits are the first tensor with three dimensions.

## When it stays silent

The model is a classifier. `preprocess_logits_for_metrics`, `batch_eval_metrics` or `predict_with_generate` is set.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.events import Call
from memlint.analysis.facts.facts import Facts
from memlint.analysis.values import (
    Instance,
    identities,
    literal,
    upstream,
)
from memlint.knowledge import frameworks
from memlint.rulekit import Diagnostic, Label, Severity, rule

_CURES = r"preprocess_logits_for_metrics|batch_eval_metrics|predict_with_generate|prediction_loss_only"
_HELP = (
    "reduce them first, so that `compute_metrics` gets token ids in place of logits: "
    "`preprocess_logits_for_metrics=lambda out, _: "
    "next(t for t in (out if isinstance(out, tuple) else [out]) if t.ndim == 3).argmax(-1)`"
)


@rule("MEM407", "trainer-keeps-logits", "warning or note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    if not facts.written.mentions("compute_metrics") or facts.written.mentions(_CURES):
        return
    for call in _trainers(facts):
        model, metrics = call.argument(0, "model"), call.keywords.get("compute_metrics")
        if model is None or metrics is None or literal(metrics) is None or call.spread:
            continue
        built = upstream(
            [model], lambda each: each.inputs[:1] if each.op == "peft.get_peft_model" else identities(each)
        )
        if (source := next((each for each in built if frameworks.LANGUAGE_MODEL.fullmatch(each.op)), None)) is not None:
            is_offloaded = facts.written.mentions("eval_accumulation_steps")
            yield Diagnostic(
                call.site,
                Severity.NOTE if is_offloaded else Severity.WARNING,
                "evaluation gathers the logits of every token "
                f"{'in host memory' if is_offloaded else 'on the GPU'} for `compute_metrics`",
                _HELP,
                [Label(source.site, "this is a language model")],
            )


def _trainers(facts: Facts) -> Iterator[Call]:
    """`Seq2SeqTrainer` is left out, as it is mostly told to generate from the command line."""
    yield from facts.calls("transformers.Trainer", "trl.SFTTrainer")
    for call in facts.trace.constructions:
        of = call.result.of if isinstance(call.result, Instance) else None
        if (
            of is not None
            and "transformers.Trainer" in of.outside_bases
            and not any(map(of.find, ("prediction_step", "evaluate", "evaluation_loop")))
        ):
            yield call
