import gc

import torch
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments, pipeline


def run(name, dataset, questions):
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=77).cuda()
    trainer = Trainer(model=model, args=TrainingArguments("out/intent"), train_dataset=dataset)
    trainer.train()
    del model
    trainer.save_model("out/intent/final")
    trainer = None
    gc.collect()
    torch.cuda.empty_cache()

    writer = pipeline("text-generation", model="models/answers", device=0)
    return writer(questions, max_new_tokens=64)
