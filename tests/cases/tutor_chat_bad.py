import streamlit as st
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "Qwen/Qwen2.5-7B-Instruct"


@st.cache_resource
def load_tokenizer():
    return AutoTokenizer.from_pretrained(NAME)


tokenizer = load_tokenizer()
if "history" not in st.session_state:
    st.session_state.history = []

with st.spinner("Waking the tutor"):
    model = AutoModelForCausalLM.from_pretrained(NAME, torch_dtype=torch.float16, device_map="auto")  # expect: model-loaded-per-request

if question := st.chat_input("Ask away"):
    st.session_state.history.append({"role": "user", "content": question})
    ids = tokenizer.apply_chat_template(st.session_state.history[-6:], add_generation_prompt=True, return_tensors="pt")
    reply = model.generate(ids.to(model.device), max_new_tokens=256)
    st.chat_message("assistant").write(tokenizer.decode(reply[0, ids.shape[1]:]))
