"""The local judge on a GPU: its probabilities against the processor's, and its time against sorted, padded batches.

The models have the default models' shapes, with random weights and made-up words, so nothing is downloaded. Prompts
have 40 to 400 tokens, and share no beginning. The plain loop sorts them all by length, and takes its best batch size.
Both times include tokenising. Targets: probabilities within 0.001 in float32, and a ratio of at most 1.
"""

import argparse
import asyncio
import random
import time
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import evenhand
from evenhand.core.calls import ClassifierInput, Message, Request
from evenhand.llm.gateway.fanout import gather
from evenhand.llm.providers.local import engine

SPECIAL = ["<pad>", "</s>", "<unk>"]
CHOICES = ("yes", "no")
WORDS = [f"w{number}" for number in range(30_000)]
COMPARED = 16  # How many prompts the processor also answers.


def smollm2(layers):
    shape = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "vocab_size": 49152}
    config = transformers.LlamaConfig(num_hidden_layers=layers or 24, tie_word_embeddings=True, **shape)
    return transformers.LlamaForCausalLM(config)


def flan_t5(layers):
    shape = {"d_model": 1024, "d_ff": 2816, "num_heads": 16, "feed_forward_proj": "gated-gelu", "vocab_size": 32128}
    config = transformers.T5Config(num_layers=layers or 24, decoder_start_token_id=0, **shape)
    return transformers.T5ForConditionalGeneration(config)


def deberta(layers):
    shape = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12, "vocab_size": 128100}
    attention = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    config = transformers.DebertaV2Config(
        num_hidden_layers=layers or 12,
        pooler_hidden_size=768,
        position_biased_input=False,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        id2label=dict(enumerate(["entailment", "neutral", "contradiction"])),
        **shape,
        **attention,
    )
    return transformers.DebertaV2ForSequenceClassification(config)


SHAPES = {"smollm2": smollm2, "flan_t5": flan_t5, "deberta": deberta}


def made_up_tokenizer():
    vocabulary = {word: index for index, word in enumerate([*SPECIAL, *CHOICES, *WORDS])}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="</s>", unk_token="<unk>", model_max_length=512
    )


def made_up_prompts(count, seed):
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS, k=draw.randint(40, 400))) for _ in range(count)]


def as_request(prompt):
    premise, _, claim = prompt.rpartition(" ")
    texts = ClassifierInput("entailment", premise, (claim,))
    return Request((Message("user", prompt),), "speed", choices=CHOICES, texts=texts)


def judged(folder, device, dtype, prompts):
    """Return the local judge's probability of "yes" for each prompt, asked as a job asks, and its seconds."""

    async def ask_all(some):
        outcomes = await gather(some, lambda prompt: model.ask(as_request(prompt), lambda reply: reply))
        return [outcome.value.probabilities[0] for outcome in outcomes]

    with TemporaryDirectory() as records, evenhand.run(records_dir=records, cache_enabled=False):
        model = evenhand.LocalJudge(folder, device=device, dtype=dtype).model
        asyncio.run(ask_all(made_up_prompts(2, seed=1)))  # This loads the model.
        started = time.perf_counter()
        return asyncio.run(ask_all(prompts)), time.perf_counter() - started


@torch.inference_mode()
def plain_loop(model, tokenizer, prompts, rows):
    """Return the seconds that sorted, padded batches of so many rows take."""
    started = time.perf_counter()
    encoded = sorted(tokenizer(prompts)["input_ids"], key=len)
    for start in range(0, len(encoded), rows):
        inputs = tokenizer.pad({"input_ids": encoded[start : start + rows]}, padding_side="left", return_tensors="pt")
        if model.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = torch.zeros(len(inputs["input_ids"]), 1, dtype=torch.long)
        last_only = {"logits_to_keep": 1} if isinstance(model, transformers.LlamaForCausalLM) else {}
        model(**inputs.to(model.device), **last_only).logits.float().softmax(-1)[..., 0].tolist()
    return time.perf_counter() - started


def measure(shape, options):
    torch.manual_seed(0)
    model, tokenizer = SHAPES[shape](options.layers).eval(), made_up_tokenizer()
    prompts = made_up_prompts(options.requests, seed=0)
    with TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        on_processor, _ = judged(folder, "cpu:0", "float32", prompts[:COMPARED])  # Another name loads another copy.
        with patch.object(engine, "PROCESSOR", engine.ACCELERATOR):  # So that a rehearsal has a GPU's batches.
            on_device, _ = judged(folder, options.device, "float32", prompts[:COMPARED])
            _, seconds = judged(folder, options.device, options.dtype, prompts)
    model.to(options.device, getattr(torch, options.dtype))
    plain_loop(model, tokenizer, prompts[:2], 2)
    best = min(plain_loop(model, tokenizer, prompts, rows) for rows in options.rows)
    gap = max(abs(ours - theirs) for ours, theirs in zip(on_device, on_processor, strict=True))
    print(
        f"{shape} on {options.device}: probabilities within {gap:.1e} of the processor's; "
        f"{seconds:.1f} s, which is {seconds / best:.2f} of the plain loop's time",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="\"cpu\" rehearses a GPU's batches, and shows no GPU's speed")
    parser.add_argument("--dtype", default="bfloat16", help="of the timed runs")
    parser.add_argument("--shape", choices=SHAPES, nargs="+", default=list(SHAPES))
    parser.add_argument("--layers", type=int, help="fewer than the real models have, for a rehearsal")
    parser.add_argument("--requests", type=int, default=4000)
    parser.add_argument("--rows", type=int, nargs="+", default=[16, 64, 256], help="the plain loop's batch sizes")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    for shape in options.shape:
        measure(shape, options)


if __name__ == "__main__":
    main()
