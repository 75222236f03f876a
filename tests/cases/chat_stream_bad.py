import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "EleutherAI/pythia-2.8b"
tok = AutoTokenizer.from_pretrained(NAME)
lm = AutoModelForCausalLM.from_pretrained(NAME, torch_dtype=torch.float16).cuda().eval()


def stream(prompt, limit=1024):
    token = tok(prompt, return_tensors="pt").input_ids.cuda()
    past = None
    while limit and token[0, -1] != tok.eos_token_id:
        out = lm(token, past_key_values=past, use_cache=True)  # expect: missing-no-grad
        past = out.past_key_values  # allow: carried-state
        token = torch.multinomial(out.logits[:, -1].float().softmax(-1), 1)
        limit -= 1
        yield tok.decode(token[0])


for piece in stream(input("> ")):
    print(piece, end="", flush=True)
