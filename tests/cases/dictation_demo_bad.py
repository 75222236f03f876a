import gradio as gr
import whisper


def transcribe(recording, language):
    if recording is None:
        return ""
    model = whisper.load_model("large-v3", device="cuda")  # expect: model-loaded-per-request
    return model.transcribe(recording, language=language)["text"]


demo = gr.Interface(
    transcribe,
    [gr.Audio(type="filepath"), gr.Dropdown(["en", "fr", "sw"], value="en")],
    "text",
)

if __name__ == "__main__":
    demo.queue(default_concurrency_limit=4).launch()
