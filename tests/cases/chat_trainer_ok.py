import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer


def tune(name, dataset):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, torch_dtype=torch.bfloat16).cuda()
    model.gradient_checkpointing_enable()

    model.eval()
    with torch.no_grad():
        prompt = tokenizer("How do I reset my router?", return_tensors="pt").to("cuda")
        print(tokenizer.decode(model.generate(**prompt, max_new_tokens=40)[0]))

    trainer = SFTTrainer(model=model, args=SFTConfig("out/chat"), train_dataset=dataset)
    trainer.train()
