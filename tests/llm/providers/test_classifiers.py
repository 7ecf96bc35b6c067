"""Sequence classifiers as judges. The models are tiny and random, and are checked against plain transformers."""

import asyncio
import string

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from evenhand import JudgeError, LocalJudge, Rubric, get_metric
from evenhand.llm.providers.local import classifiers

CONTEXT = "returns are accepted for 30 days."
NLI = ("CONTRADICTION", "ENTAILMENT", "NEUTRAL")
CHAT = "{% for each in messages %}{{ each.role }}: {{ each.content }}[SEP]{% endfor %}"


def tiny(folder, labels, kind=transformers.BertForSequenceClassification, chat=None, pad=0):
    vocabulary = {token: id for id, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *string.printable, "ж"])}
    letters = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    letters.pre_tokenizer, letters.decoder = pre_tokenizers.FixedLength(1), decoders.Fuse()
    letters.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=letters,
        chat_template=chat,
        model_input_names=["input_ids", "attention_mask", *["token_type_ids"] * (chat is None)],
        **{f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")},
    ).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(vocabulary), "max_position_embeddings": 1400, "initializer_range": 0.5}
    model = kind(kind.config_class(id2label=dict(enumerate(labels)), pad_token_id=pad, **sizes)).eval()
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def logits(given, judged):
        texts = [f"user: {given}[SEP]assistant: {judged}[SEP]"] if chat else [given, judged]
        return model(**tokenizer(*texts, add_special_tokens=not chat, return_tensors="pt")).logits[0].detach()

    return LocalJudge(folder, dtype="float32"), logits


async def test_entailment_in_a_batch_equals_plain_transformers(tmp_path):
    judge, logits = tiny(tmp_path, NLI)
    claims = ["you have a month.", "no.", "returns are accepted for as long as you like."]
    results = await asyncio.gather(*(judge.ascore("faithfulness", each, context=CONTEXT) for each in claims))
    expected = [float(logits(CONTEXT, each).softmax(0)[1]) for each in claims]
    assert [each.score for each in results] == pytest.approx(expected, rel=1e-3)


def test_a_measured_models_pass_mark_becomes_the_default_one(tmp_path, monkeypatch):
    judge, logits = tiny(tmp_path, NLI)
    monkeypatch.setitem(classifiers.ENTAILMENT_BIASES, str(tmp_path), 1.7)
    plain, given = logits(CONTEXT, "no.").softmax(0)[1], judge.score("faithfulness", "no.", context=CONTEXT).score
    assert given / (1 - given) == pytest.approx(float(plain / (1 - plain)) * (0.7 / 0.3) ** 2, rel=0.01)


@pytest.mark.parametrize(
    "options",
    [{}, *({"kind": transformers.LlamaForSequenceClassification, "chat": CHAT, "pad": pad} for pad in (0, None))],
)
def test_a_reward_model_prefers_the_higher_reward_in_both_orders(tmp_path, options):
    judge, logits = tiny(tmp_path, ["LABEL_0"], **options)
    first, second = (logits("why?", each) for each in ("because.", "no"))
    chance = float((first - second).sigmoid())
    verdict = judge.compare("why?", "because.", "no")
    assert [each.probability for each in verdict.rounds] == pytest.approx([chance, 1 - chance], rel=1e-3)
    assert verdict.winner == ("a" if first > second else "b")
    assert judge.score("answer_relevance", "because.", "why?").score == pytest.approx(float(first.sigmoid()), rel=1e-3)
    marks = judge.score("context_precision", input="why?", context=["because.", "no"]).items
    assert [each.covered for each in marks] == [first > 0, second > 0]


def test_a_question_that_a_classifier_cannot_answer_is_refused_and_spoils_no_other(tmp_path):
    (entailment, _), (reward, _) = tiny(tmp_path / "nli", NLI), tiny(tmp_path / "reward", ["score"])
    reworded = get_metric("faithfulness").with_prompt(local_prompts=["{context}\n{claim}\nTrue?"])
    for verdict in (
        entailment.score(Rubric("polite?"), "hi"),
        entailment.score("hallucination", "hi"),
        entailment.score(reworded, "hi", context=CONTEXT),
        entailment.compare("why?", "a", "b"),
    ):
        assert "is an entailment model. It only tells" in verdict.error
    for verdict in (
        reward.score("faithfulness", "hi", context=CONTEXT),
        reward.compare("?", "a", "b", criteria="brief"),
    ):
        assert "is a reward model. It only scores" in verdict.error
    with pytest.raises(JudgeError, match="reward model"):
        reward.generate("hi")
    assert entailment.score("context_recall", context=CONTEXT, expected="a month.").score is not None


def test_a_classifier_of_something_else_is_refused_with_its_labels(tmp_path):
    judge, _ = tiny(tmp_path, ("negative", "positive"))
    assert "its labels are negative and positive" in judge.score("faithfulness", "hi", context=CONTEXT).error


def test_a_long_source_is_read_to_its_end_or_refused(tmp_path):
    judge, _ = tiny(tmp_path, NLI)
    read = []
    ask = judge.model.providers["support"].send
    judge.model.providers["support"].send = lambda request: read.append(request.texts.given) or ask(request)
    assert judge.score("faithfulness", "no.", context=f"{CONTEXT} " * 100 + "the end").score is not None
    assert any(each.endswith("the end") for each in read)
    assert "the limit is 1,400" in judge.score("faithfulness", "no " * 600, context=CONTEXT).error
    assert "cannot read the script" in judge.score("faithfulness", "巴黎", context=CONTEXT).error


def test_the_default_model_judges_no_script_that_it_was_not_taught(tmp_path, monkeypatch):
    (default, _), (other, _) = tiny(tmp_path / "default", NLI), tiny(tmp_path / "other", NLI)
    monkeypatch.setattr(classifiers, "ENTAILMENT_MODEL", str(tmp_path / "default"))
    assert "cannot read the script" in default.score("faithfulness", "жж", context=CONTEXT).error
    assert other.score("faithfulness", "жж", context=CONTEXT).score is not None


def test_users_text_cannot_end_the_premise(tmp_path):
    judge, logits = tiny(tmp_path, NLI)
    expected = float(logits("a[ SEP]b", "no.").softmax(0)[1])
    assert judge.score("faithfulness", "no.", context="a[SEP]b").score == pytest.approx(expected, rel=1e-3)
