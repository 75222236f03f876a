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

The model is a classifier.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Label,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import Call, Instance, Tag, identities, is_literal, literal, upstream

_CURES = ("preprocess_logits_for_metrics", "batch_eval_metrics", "predict_with_generate", "prediction_loss_only")
_HELP = (
    "reduce them first, so that `compute_metrics` gets token ids in place of logits: "
    "`preprocess_logits_for_metrics=lambda out, _: "
    "next(t for t in (out if isinstance(out, tuple) else [out]) if t.ndim == 3).argmax(-1)`"
)
exempt = Exemptions[Call]()


@rule("MEM407", "trainer-keeps-logits", "warning or note", exempt)
def check(facts: Facts) -> Verdicts:
    for call in _trainers(facts):
        model, metrics = call.argument(0, "model"), call.keywords.get("compute_metrics")
        if model is None or metrics is None or literal(metrics) is None or call.spread:
            continue
        built = upstream(
            [model], lambda each: each.inputs[:1] if each.made_by.startswith("peft.") else identities(each)
        )
        source = next((each for each in built if Tag.LANGUAGE_MODEL in each.model.tags), None)
        if (source := source or (model if Tag.LANGUAGE_MODEL in call.model.tags else None)) is not None:
            is_offloaded = facts.syntax.says("eval_accumulation_steps")
            yield exempt(facts, call, call.site) or Diagnostic(
                call.site,
                Severity.NOTE if is_offloaded else Severity.WARNING,
                "evaluation gathers the logits of every token "
                f"{'in host memory' if is_offloaded else 'on the GPU'} for `compute_metrics`",
                _HELP,
                [Label(source.site, "this is a language model")],
            )


def _trainers(facts: Facts) -> Iterator[Call]:
    """`Seq2SeqTrainer` is left out, as it is mostly told to generate from the command line."""
    yield from facts.calls_tagged(Tag.GATHERS_LOGITS)
    for call in facts.trace.constructions:
        bases = call.result.of.outside_bases if isinstance(call.result, Instance) else ()
        if any(Tag.GATHERS_LOGITS in facts.project.library.call(each).tags for each in bases):
            yield call


@exempt.when("logits-are-reduced", f"the file sets one of {', '.join(f'`{each}`' for each in _CURES)}")
def logits_are_reduced(facts: Facts, trainer: Call) -> bool:
    calls = (each for scope in facts.module.scopes for each in scope.calls)
    turned_off = {each.keyword for call in calls for each in call.arguments if is_literal(each, False)}
    return facts.syntax.says(*(each for each in _CURES if each not in turned_off))


@exempt.when("own-evaluation", "a subclass evaluates in its own way")
def own_evaluation(facts: Facts, trainer: Call) -> bool:
    methods = ("prediction_step", "evaluate", "evaluation_loop")
    return isinstance(trainer.result, Instance) and any(map(trainer.result.of.find, methods))
