import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM


def main(args, loader):
    accelerator = Accelerator(gradient_accumulation_steps=args.accumulate)
    model = AutoModelForCausalLM.from_pretrained(args.base, torch_dtype=torch.bfloat16, use_cache=False)
    if args.gradient_checkpointing:
        model.gradient_checkpointing_enable()  # expect: ineffective-checkpointing
        model.enable_input_require_grads()
    model = get_peft_model(model, LoraConfig(r=32, task_type="CAUSAL_LM"))
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(**batch).loss)
            optimizer.step()
            optimizer.zero_grad()
    accelerator.unwrap_model(model).save_pretrained(args.output)
