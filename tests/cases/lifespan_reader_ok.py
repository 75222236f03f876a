from contextlib import asynccontextmanager

import torch
from fastapi import Depends, FastAPI, Request
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


@asynccontextmanager
async def lifespan(app):
    app.state.model = AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-xl").to("cuda")
    yield


app = FastAPI(lifespan=lifespan)


def load_model(request: Request):
    return request.app.state.model


@app.get("/answer")
def answer(question: str, model=Depends(load_model)):
    tokenizer = AutoTokenizer.from_pretrained("google/flan-t5-xl")
    with torch.inference_mode():
        ids = model.generate(**tokenizer(question, return_tensors="pt").to("cuda"))
    return {"answer": tokenizer.decode(ids[0], skip_special_tokens=True)}
