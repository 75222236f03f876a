from sentence_transformers import SentenceTransformer


def get_encoder():
    return SentenceTransformer("BAAI/bge-large-en-v1.5", device="cuda")  # expect: model-loaded-per-request
