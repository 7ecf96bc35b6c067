"""TRL's own trainers, for a step each, on our rewards and our exported preferences.

python -m benchmarks.peers.trl_trainers     in an environment that also has `trl`

The model is a tiny random one with a real chat template, and the judges are fakes: this checks shapes, not learning.
"""

import math
import tempfile
import warnings
from pathlib import Path

import trl
from datasets import Dataset, load_dataset
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import evenhand
from evenhand.testing import ScriptedJudge

TEMPLATE_FROM = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "When do you open?"}]


def tiny_model():
    sizes = {"hidden_size": 18, "intermediate_size": 18, "num_hidden_layers": 1, "head_dim": 2}
    return AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(TEMPLATE_FROM, **sizes))


def rewards(trainer_type, config_type, make, prompt, common):
    """Of four completions, the judge fails on one. The mean reward must be that of the other three."""
    judge = ScriptedJudge([0.9, ValueError("Down."), 0.6, 0.3])
    reward = make(evenhand.Rubric("Is it right?", name="right", requires=["context"]), judge)
    trainer = trainer_type(
        tiny_model(),
        reward_funcs=reward,
        args=config_type(**common, num_generations=4, per_device_train_batch_size=4, max_completion_length=6),
        train_dataset=Dataset.from_list([{"prompt": prompt, "context": "We open at nine."}]),
        processing_class=AutoTokenizer.from_pretrained(TEMPLATE_FROM),
    )
    trainer.train()
    mean = trainer.state.log_history[0]["rewards/right/mean"]
    assert math.isclose(mean, 0.6, abs_tol=1e-6), mean
    assert {(case.input, case.context) for case in judge.calls} == {(CHAT[1]["content"], "We open at nine.")}


def preferences(common):
    path, tokenizer = Path(common["output_dir"], "pairs.jsonl"), AutoTokenizer.from_pretrained(TEMPLATE_FROM)
    rows = [{"model": text, "messages": [*CHAT, {"role": "assistant", "content": text}]} for text in ("At nine.", "No")]
    evenhand.rank_models(rows, lambda _, first, second: "A" if len(first) > len(second) else "B").save_preferences(path)
    dataset = load_dataset("json", data_files=str(path), split="train", cache_dir=common["output_dir"])
    assert trl.is_conversational(dataset[0])
    config = trl.DPOConfig(**common)
    trainer = trl.DPOTrainer(tiny_model(), tiny_model(), config, train_dataset=dataset, processing_class=tokenizer)
    seen = {
        name: tokenizer.decode(trainer.train_dataset[0][f"{name}_ids"]) for name in ("prompt", "chosen", "rejected")
    }
    assert "system\nBe brief." in seen["prompt"] and seen["chosen"].startswith("At nine.<"), seen
    assert seen["rejected"].startswith("No<") and math.isfinite(trainer.train().training_loss)


if __name__ == "__main__":
    warnings.simplefilter("ignore", evenhand.EvenhandWarning)
    with tempfile.TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
        common = {"output_dir": folder, "max_steps": 1, "logging_steps": 1, "report_to": "none", "save_strategy": "no"}
        common |= {"use_cpu": True, "bf16": False, "disable_tqdm": True}
        for trainer_type, config_type in ((trl.GRPOTrainer, trl.GRPOConfig), (trl.RLOOTrainer, trl.RLOOConfig)):
            rewards(trainer_type, config_type, evenhand.reward_function, CHAT, common)
            rewards(trainer_type, config_type, evenhand.areward_function, CHAT[1]["content"], common)
        preferences(common)
    print(f"TRL {trl.__version__}: GRPO and RLOO left the None out of the mean, and DPO trained on the export.")
