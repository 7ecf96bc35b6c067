"""Loading a model from a hub id or a folder, on the best device and in the best precision."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

from evenhand.llm.providers.local.classifiers import ClassifierEngine, is_classifier
from evenhand.llm.providers.local.engine import Engine
from evenhand.llm.providers.local.packed import PackedEngine, can_pack
from evenhand.llm.providers.local.padded import PaddedEngine
from evenhand.llm.providers.local.tokens import Codec


def load(source: str, device: str | None, dtype: str | None) -> Engine[Any]:
    """Return the engine for a model, which is downloaded only if it is not on this machine yet."""
    torch_device = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
    precision = dtype or best_dtype(torch_device)
    with _quiet():
        try:
            model, tokenizer = _from_pretrained(source, precision, offline=True)
        except OSError:
            if Path(source).is_dir():
                raise
            print(f"Downloading {source} from the Hugging Face hub. This happens once.", file=sys.stderr)
            if sys.stderr.isatty():
                transformers.utils.logging.enable_progress_bar()  # type: ignore[no-untyped-call]
            model, tokenizer = _from_pretrained(source, precision, offline=False)
    model = model.to(torch_device).eval()
    if is_classifier(model.config):
        return ClassifierEngine(source, tokenizer, model)
    engine_class = PackedEngine if can_pack(model) else PaddedEngine
    return engine_class(model, Codec(source, tokenizer, model))


def best_dtype(device: torch.device) -> str:
    """Return "bfloat16" where the hardware has it, and else "float32".

    Emulated bfloat16 is slower, and T5 overflows in float16.
    """
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()  # New in torch 2.11.
        native = device.type == "cpu" and bool(capabilities.get("avx512_bf16"))
    return "bfloat16" if native else "float32"


def _from_pretrained(source: str, dtype: str, *, offline: bool) -> tuple[Any, Any]:
    """Return a model and its tokenizer. Raise if either is incomplete."""
    options: dict[str, Any] = {"local_files_only": offline, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(source, **options)
    tokenizer = AutoTokenizer.from_pretrained(source, **options)
    if "yes" not in tokenizer.decode(tokenizer.encode("yes")):  # Without its files, transformers makes an empty one.
        raise OSError("its tokenizer's files are missing")
    model, report = _model_class(config).from_pretrained(source, dtype=dtype, output_loading_info=True, **options)
    if missing := report["missing_keys"]:  # transformers would fill them with random numbers.
        raise ValueError(
            f"it is not a whole text generator or sequence classifier, as it has no weights for {min(missing)}"
        )
    return model, tokenizer


def _model_class(config: Any) -> Any:
    if is_classifier(config):
        return AutoModelForSequenceClassification
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    return AutoModelForCausalLM


@contextmanager
def _quiet() -> Iterator[None]:
    """Turn off the warnings and progress bars of transformers, and the hub's telemetry, inside the block."""
    logging: Any = transformers.utils.logging
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.ERROR)
    logging.disable_progress_bar()
    try:
        # Left on, the hub's telemetry goes online even for a model that is already here.
        with patch("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
        else:
            logging.disable_progress_bar()
