import torch
from diffusers import FluxPipeline
from transformers import T5EncoderModel


@torch.no_grad()
def render(path, prompt):
    t5 = T5EncoderModel.from_pretrained(path, subfolder="text_encoder_2", torch_dtype=torch.bfloat16).cuda()
    pipe = FluxPipeline.from_pretrained(path, text_encoder_2=t5, torch_dtype=torch.bfloat16)
    pipe.text_encoder.cuda()
    embeds, pooled, _ = pipe.encode_prompt(prompt, prompt_2=None, device="cuda")

    pipe.text_encoder = None
    pipe.text_encoder_2 = None
    del t5
    torch.cuda.empty_cache()

    pipe.to("cuda")
    return pipe(prompt_embeds=embeds, pooled_prompt_embeds=pooled).images[0]
