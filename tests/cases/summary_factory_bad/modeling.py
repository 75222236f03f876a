from transformers import AutoModelForSeq2SeqLM


def build(name, device):
    model = AutoModelForSeq2SeqLM.from_pretrained(name)
    model.config.use_cache = False
    model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})  # expect: ineffective-checkpointing
    return model.to(device)
