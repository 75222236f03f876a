import streamlit as st
from PIL import Image

from backend import Retoucher


def build(path):
    return Retoucher(path)


shared = st.cache_resource(build)
retoucher = shared("models/retouch")
upload = st.file_uploader("Photo")
wish = st.text_input("What should change?")
if upload and wish:
    st.image(retoucher.apply(Image.open(upload).convert("RGB"), wish))
