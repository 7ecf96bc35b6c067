"""The local judge's CPU time against a plain transformers loop that asks the same prompts one at a time."""

import argparse
import asyncio
import time
from dataclasses import asdict
from tempfile import TemporaryDirectory

import torch
import transformers

import evenhand
from benchmarks.local_judge.pairs import short_pairs
from benchmarks.local_judge.support import questions
from evenhand.core.calls import Message, Request
from evenhand.data.case import Pair
from evenhand.judging.metrics.choices import SUPPORTED, pair_choice, yes_no
from evenhand.llm.providers.local import DEFAULT_MODELS
from harness.public_data import public_rows


def as_request(question):
    return Request(question.messages, "speed", choices=question.answers)


def pairs(count):
    shown = [Pair.of(row["instruction"], row["output_a"], row["output_b"]) for row in short_pairs(count // 2)]
    return [as_request(pair_choice(each)) for pair in shown for each in (pair, pair.swapped())]


def support(count):
    rows = [row for pair in questions(development=False)[: count // 2] for row in pair]
    return [
        as_request(yes_no(SUPPORTED, "support", context=row["context"], input=row["question"], claim=row["answer"]))
        for row in rows
    ]


def few_shot(count):
    """What prompt optimisation sends: one instruction and eight demonstrations before each input."""
    rows = public_rows("halueval/qa.jsonl")[::2]
    start = [Message("system", "Answer the question in a few words.")]
    for row in rows[:8]:
        start += [Message("user", row["question"]), Message("assistant", row["answer"])]
    return [Request((*start, Message("user", row["question"])), "speed", max_tokens=8) for row in rows[8 : 8 + count]]


WORKLOADS = {"pairs": (pairs, "compare"), "support": (support, "grade"), "few_shot": (few_shot, "write")}


class PlainLoop:
    def __init__(self, name, dtype):
        self.seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if self.seq2seq else transformers.AutoModelForCausalLM
        self.model = kind.from_pretrained(name, dtype=dtype)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    @torch.inference_mode()
    def __call__(self, request):
        if self.seq2seq:
            inputs = self.tokenizer(request.messages[0].content, return_tensors="pt")
        else:
            prefill = request.messages[-1].role == "assistant"
            inputs = self.tokenizer.apply_chat_template(
                [asdict(message) for message in request.messages],
                add_generation_prompt=not prefill,
                continue_final_message=prefill,
                return_tensors="pt",
            )
        if not request.choices:
            [ids] = self.model.generate(**inputs, max_new_tokens=request.max_tokens, do_sample=False)
            return self.tokenizer.decode(ids[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        last = {"decoder_input_ids": torch.tensor([[0]])} if self.seq2seq else {"logits_to_keep": 1}
        logits = self.model(**inputs, **last).logits[0, -1]
        tokens = [self.tokenizer.encode(choice, add_special_tokens=False)[0] for choice in request.choices]
        return float(logits[tokens].float().softmax(0)[::2].sum())


async def ask_all(judge, requests):
    outcomes = await asyncio.gather(*(judge.model.ask(request, lambda reply: reply) for request in requests))
    return [sum(each.value.probabilities[::2]) if each.value.probabilities else each.value.text for each in outcomes]


def timed(work, requests):
    work([Request((Message("user", "Hello"),), "loading", choices=("yes", "no"))])
    started = time.process_time()
    return work(requests), time.process_time() - started


def measure(workload, model, count, dtypes, judge_dtype):
    make, skill = WORKLOADS[workload]
    model, requests = model or DEFAULT_MODELS[skill], make(count)
    with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
        judge = evenhand.LocalJudge(model, device="cpu", dtype=judge_dtype)
        ours, seconds = timed(lambda some: asyncio.run(ask_all(judge, some)), requests)
    print(f"{workload}: {count} requests to {model} in {seconds:.1f} CPU seconds", flush=True)
    for dtype in dtypes:
        loop = PlainLoop(model, dtype)
        plain, slower = timed(lambda some, loop=loop: list(map(loop, some)), requests)
        both = list(zip(ours, plain, strict=True))
        if requests[0].choices:
            same = sum((a > 0.5) == (b > 0.5) for a, b in both)
            agreement = f"{same} the same verdict, probabilities within {max(abs(a - b) for a, b in both):.3f}"
        else:
            agreement = f"{sum(a == b for a, b in both)} the same text"
        print(f"  plain loop in {dtype:<8} takes {slower / seconds:.2f} times as long; {agreement}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, nargs="+", default=list(WORKLOADS))
    parser.add_argument("--model", help="a hub id or a folder (default: the local judge's own)")
    parser.add_argument("--requests", type=int, default=24, help="an even number")
    parser.add_argument("--dtype", nargs="+", default=["float32", "bfloat16"], help="of the plain loop")
    parser.add_argument("--judge-dtype", help="default: the best for the processor")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    for workload in options.workload:
        measure(workload, options.model, options.requests, options.dtype, options.judge_dtype)


if __name__ == "__main__":
    main()
