"""Fine-tunes the model in `./model`, which has a configuration and no weights."""

import sys

import peft
import torch
import transformers

how, options = sys.argv[1], {"dtype": torch.bfloat16, "device_map": {"": 0}}
if how == "qlora":
    options["quantization_config"] = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_use_double_quant=True)
if how == "flash":
    options["attn_implementation"] = "flash_attention_2"
model = transformers.AutoModelForCausalLM.from_pretrained("model", **options)
model = peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=["q_proj"]))
optimizer = torch.optim.AdamW(each for each in model.parameters() if each.requires_grad)
for _ in range(10):
    tokens = torch.zeros(1, 16, dtype=torch.long, device="cuda")
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
