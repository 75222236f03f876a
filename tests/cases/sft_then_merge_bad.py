import gc

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments


def run(name, dataset):
    model = AutoModelForCausalLM.from_pretrained(name, torch_dtype=torch.bfloat16, device_map={"": 0})
    model = get_peft_model(model, LoraConfig(r=16, task_type="CAUSAL_LM"))
    trainer = Trainer(model=model, args=TrainingArguments("out/sft", bf16=True), train_dataset=dataset)
    trainer.train()
    trainer.save_model("out/adapter")

    # make room for the full-precision copy
    del model  # expect: ineffective-del
    gc.collect()
    torch.cuda.empty_cache()

    base = AutoModelForCausalLM.from_pretrained(name, torch_dtype=torch.float32, device_map={"": 0})
    PeftModel.from_pretrained(base, "out/adapter").merge_and_unload().save_pretrained("out/merged")
