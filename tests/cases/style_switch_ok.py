import gradio as gr
import torch
from diffusers import DDIMScheduler, EulerDiscreteScheduler, StableDiffusionPipeline

BASE = "models/sd15"


def build_demo():
    pipe = StableDiffusionPipeline.from_pretrained(BASE, torch_dtype=torch.float16).to("cuda")

    def generate(prompt, sampler):
        if sampler == "ddim":
            pipe.scheduler = DDIMScheduler.from_pretrained(BASE, subfolder="scheduler")
        else:
            pipe.scheduler = EulerDiscreteScheduler.from_pretrained(BASE, subfolder="scheduler")
        return pipe(prompt).images[0]

    with gr.Blocks() as demo:
        prompt, sampler = gr.Textbox(), gr.Radio(["ddim", "euler"])
        prompt.submit(generate, [prompt, sampler], gr.Image())
    return demo


build_demo().launch()
