import threading

from flask import Flask, request
from transformers import pipeline

app = Flask(__name__)
_lock = threading.Lock()
_classifier = None


@app.post("/moderate")
def moderate():
    global _classifier
    with _lock:
        if _classifier is None:
            _classifier = pipeline("text-classification", model="unitary/toxic-bert", device=0)
    return _classifier(request.json["comment"])[0]
