import sys

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

NAME = "Helsinki-NLP/opus-mt-de-en"
tok = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForSeq2SeqLM.from_pretrained(NAME).cuda()
model.eval()

lines = open(sys.argv[1]).read().splitlines()
english = []
for i in range(0, len(lines), 32):
    batch = tok(lines[i:i + 32], return_tensors="pt", padding=True, truncation=True).to("cuda")
    ids = model.generate(**batch, num_beams=4, max_new_tokens=80)
    english.extend(tok.batch_decode(ids, skip_special_tokens=True))
print("\n".join(english))
