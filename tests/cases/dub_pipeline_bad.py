import gc
import sys

import torch
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor, pipeline

processor = AutoProcessor.from_pretrained("openai/whisper-large-v3")
whisper = AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-large-v3").to("cuda")
listen = pipeline("automatic-speech-recognition", model=whisper, tokenizer=processor.tokenizer,
                  feature_extractor=processor.feature_extractor, device=0)
transcript = listen(sys.argv[1], chunk_length_s=30)["text"]

del whisper  # expect: ineffective-del
gc.collect()
torch.cuda.empty_cache()

translate = pipeline("translation", model="facebook/nllb-200-3.3B", src_lang="eng_Latn", tgt_lang="deu_Latn", device=0)
print(translate(transcript)[0]["translation_text"])
