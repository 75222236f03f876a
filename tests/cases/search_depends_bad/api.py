from fastapi import APIRouter, Depends, FastAPI
from pydantic import BaseModel

from encoder import get_encoder

router = APIRouter(prefix="/v1")


class Query(BaseModel):
    texts: list[str]


@router.post("/embeddings")
def embeddings(query: Query, encoder=Depends(get_encoder)):  # allow: model-loaded-per-request
    return {"vectors": encoder.encode(query.texts).tolist()}


app = FastAPI()
app.include_router(router)
