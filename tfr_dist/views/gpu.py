"""The encoders on a GPU, in half precision and large batches. Importing this imports PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers

from tfr_dist.errors import ResourceError
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime import devices
from tfr_dist.views.bert import ROBERTAS, first_position
from tfr_dist.views.graph import TABLE_LEVELS, WEIGHT_LEVELS, rounded
from tfr_dist.views.hub import TOKENIZER
from tfr_dist.views.pretrained import ModelFiles, Recipe
from tfr_dist.views.tokens import load_tokenizer, prompted

BATCH_TOKENS = 2**14  # with the padding
# In these an overflow ends as NaN, and so shows. T5 clips it instead, and gives a wrong vector.
FLOAT16_MODELS = ("bert", *ROBERTAS, "mpnet", "distilbert")


class GpuNetwork(ABC):
    """Threads take turns at it."""

    def __init__(self, model: Any, model_type: str | None, recipe: Recipe) -> None:
        self.recipe, self.precision = recipe, _precision(model_type)
        self.batch_tokens, self.busy = BATCH_TOKENS, Lock()
        with _naming_memory():
            self.model = model.to(devices.CARD, self.precision).eval()

    @abstractmethod
    def _rows(self, documents: Sequence[str], batch_tokens: int) -> Array: ...

    def embed(self, documents: Sequence[str]) -> Array:
        with self.busy, _naming_memory():
            rows = self._within_memory(documents)
            if self.precision != torch.float32 and not np.isfinite(rows).all():
                self.model, self.precision = self.model.float(), torch.float32
                return self._within_memory(documents)
            return rows

    def _within_memory(self, documents: Sequence[str]) -> Array:
        tokens = self.batch_tokens
        while True:
            try:
                with torch.inference_mode():
                    rows = self._rows(documents, tokens)
            except RuntimeError as error:
                if not _is_out_of_memory(error) or tokens <= self.recipe.max_tokens:
                    raise
                tokens //= 2
            else:
                self.batch_tokens = tokens
                return rows


class TransformersNetwork(GpuNetwork):
    """What the "bert" and "t5" graphs compute, from the same files."""

    def __init__(self, files: ModelFiles, recipe: Recipe) -> None:
        config, self.is_whole = files.source.settings("config.json"), recipe.backend == "t5"
        self.tokenizer = load_tokenizer(files.folder / TOKENIZER, recipe.max_tokens)
        self.first_position = first_position(config)
        self.reply_start = config.get("decoder_start_token_id", 0)
        model = _pretrained(files, {} if self.is_whole else {"add_pooling_layer": False})
        if recipe.quantise:
            _round_weights(model)
        super().__init__(model, config["model_type"], recipe)

    def _rows(self, documents: Sequence[str], batch_tokens: int) -> Array:
        tokens = [own.ids for own in self.tokenizer.encode_batch(prompted(documents, self.recipe))]
        lengths = np.array(list(map(len, tokens)))
        order, pooled, start = np.argsort(-lengths, kind="stable"), [], 0
        while start < len(order):
            longest = max(1, lengths[order[start]])
            batch = order[start : (start := start + max(1, batch_tokens // longest))]
            mask = np.arange(longest) < np.maximum(1, lengths[batch, None])
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = [token for row in batch for token in tokens[row] or [0]]
            pooled.append(self._pooled(*(torch.from_numpy(own).to(devices.CARD) for own in (ids, mask))))
        return torch.cat(pooled).cpu().numpy()[np.argsort(order)] * (lengths > 0)[:, None]

    def _pooled(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if self.is_whole:
            reply = torch.full_like(ids[:, :1], self.reply_start)
            states = self.model(ids, attention_mask=mask.long(), decoder_input_ids=reply, use_cache=False)
            halves = _mean(states.encoder_last_hidden_state, mask), states.last_hidden_state[:, 0].float()
            return torch.cat(halves, dim=1)
        places = self.first_position + torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        states = self.model(ids, attention_mask=mask.long(), position_ids=places).last_hidden_state
        if self.recipe.pooling == "cls":
            return states[:, 0].to(torch.float32, copy=True)  # a view would keep the whole batch alive
        if self.recipe.pooling == "max":
            return states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1).float()
        return _mean(states, mask)


class LibraryGpuNetwork(GpuNetwork):
    """sentence-transformers sorts and pads by itself."""

    is_whole = True

    def __init__(self, model: Any, recipe: Recipe) -> None:
        network = getattr(model[0], "auto_model", None)
        super().__init__(model, None if network is None else network.config.model_type, recipe)

    def _rows(self, documents: Sequence[str], batch_tokens: int) -> Array:
        size = max(1, batch_tokens // self.recipe.max_tokens)
        return self.model.encode(
            list(documents), prompt=self.recipe.prompt, batch_size=size, show_progress_bar=False
        )


def _mean(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return states.masked_fill(~mask[..., None], 0).sum(dim=1, dtype=torch.float32) / mask.sum(1, keepdim=True)


def _precision(model_type: str | None) -> torch.dtype:
    if model_type in FLOAT16_MODELS:
        return torch.float16
    # It has the range of float32. Cards before Ampere only emulate it.
    has_bfloat16 = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


def _pretrained(files: ModelFiles, options: dict[str, Any]) -> Any:
    with _quiet():
        model, report = transformers.AutoModel.from_pretrained(
            files.folder,
            dtype=torch.float32,
            use_safetensors=True,
            local_files_only=True,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
    if report["missing_keys"]:  # which the library has filled with random numbers
        raise KeyError(min(report["missing_keys"]))
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """The library draws a progress bar, and lists the weights that an encoder has no use for."""
    logging = transformers.utils.logging
    level, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bar:
            logging.enable_progress_bar()


def _round_weights(model: Any) -> None:
    """As the 8-bit graph has them, so that a model that is fitted on one device suits the other."""
    matrices = [(own.weight, WEIGHT_LEVELS) for own in model.modules() if isinstance(own, torch.nn.Linear)]
    for matrix, levels in [*matrices, (model.get_input_embeddings().weight, TABLE_LEVELS)]:
        steps, scales = rounded(matrix.detach().numpy(), levels)
        matrix.data = torch.from_numpy(steps * scales)


def _is_out_of_memory(error: RuntimeError) -> bool:
    """PyTorch's allocator, CUDA and cuBLAS each say it in their own way."""
    signs = "out of memory", "ALLOC_FAILED"
    return isinstance(error, torch.cuda.OutOfMemoryError) or any(sign in str(error) for sign in signs)


@contextmanager
def _naming_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not _is_out_of_memory(error):
            raise
        raise ResourceError(
            f"The GPU is out of memory ({devices.first_line(error).partition('. GPU')[0]}), and smaller "
            "batches cannot help. Stop other programs on the card, or use `device='cpu'`."
        ) from error
