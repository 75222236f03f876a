"""The libraries whose behaviour proofs rely on. A user's model never adds to them."""

from __future__ import annotations

from memlint.models import within, words
from memlint.models.library import library_with
from memlint.models.schema import Kind

MODULE_WRAPPERS = within(
    "torch.nn", "DataParallel DistributedDataParallel SyncBatchNorm.convert_sync_batchnorm"
) | words("torch.compile torch.distributed.fsdp.FullyShardedDataParallel apex.parallel.DistributedDataParallel")
SAME_ITEMS = words(
    """tqdm.tqdm tqdm.auto.tqdm tqdm.notebook.tqdm tqdm.autonotebook.tqdm tqdm.tqdm_notebook rich.progress.track
    itertools.islice itertools.cycle"""
)
"""They yield the items of their first argument."""
REPORTING_METHODS = words(
    """add_scalar add_scalars add_image add_images add_histogram add_text debug error format info log log_dict
    log_metric log_metrics print set_description set_postfix warning write"""
)


def kind_made_by(name: str) -> Kind:
    return library_with().call(name).returns or Kind.UNKNOWN
