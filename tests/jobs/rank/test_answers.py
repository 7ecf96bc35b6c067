import pytest

from evenhand.core.errors import InputError
from evenhand.jobs.answers import read_answers


@pytest.fixture
def read(tmp_path):
    def read(text, models=()):
        (tmp_path / "answers.csv").write_text(text)
        return read_answers(tmp_path / "answers.csv", models)

    return read


def test_long_and_wide_files_give_one_contest(read):
    long = read("Question,Model,Response\nq1,x,1\nq1 ,y,2\nq2,y,4\nq2,x,3\n")
    wide = read("instruction,y,x\nq1,2,1\nq2,4,3\n")
    for answers in (long, wide):
        shown = [(pair.question, *pair.models, pair.output_a, pair.output_b) for pair in answers.pairs()]
        assert shown == [("q1", "x", "y", "1", "2"), ("q2", "x", "y", "3", "4")]


@pytest.mark.parametrize(
    "column", ["id", "Notes", "question_id", "Reference answer", "category", "x_score", "answer", "#"]
)
def test_a_column_about_the_prompt_is_not_a_model(read, column):
    contest = read(f"{column},prompt,x,y\n1,q,a,b\n")
    assert contest.models == ("x", "y")
    assert "as models: x and y." in contest.notes[0]


@pytest.mark.parametrize("name", ["gpt-4o", "baseline", "old prompt", "long-context", "no-system", "with_context"])
def test_a_model_is_not_taken_for_such_a_column(read, name):
    assert name in read(f"prompt,x,y,{name}\nq,a,b,c\n").models


def test_prompts_that_look_the_same_are_one_prompt(read):
    assert read("prompt,model,output\nun caf\xe9,x,a\nun\xa0cafe\u0301,y,b\n").pair_count == 1


def test_models_can_be_named(read):
    assert read("prompt,x,y,reference\nq,a,b,c\n", ["x", "reference"]).models == ("reference", "x")
    assert read("prompt,model,output\nq,x,a\nq,y,b\nq,z,c\n", ["x", "z"]).pair_count == 1
    with pytest.raises(InputError, match="Did you mean 'alpha'"):
        read("prompt,alpha,y\nq,a,b\n", ["alfa", "y"])


def test_a_missing_answer_leaves_out_its_pairs_and_says_so(read):
    contest = read("prompt,model,output\nq1,x,a\nq1,y,b\nq2,x,a\nq2,y,b\nq2,z,c\n")
    assert contest.pair_count == 4
    assert contest.notes == ("Left out 2 pairs for 1 missing answer: 1 from z.",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("prompt,model,output\n", "no rows"),
        ("model,output\nx,a\n", "no 'prompt' column"),
        ("prompt,model\nq,x\nq,y\n", "no 'output' column"),
        ("prompt,x,y\nq,a,\nr,b, \n", "every output of 'y' is blank"),
        ("prompt,model,output\nq,x,\nq,y,\n", "every output is blank"),
        ("prompt,output\nq,a\n", "no 'model' column"),
        ("prompt,llm,variant,output\nq,x,1,a\nq,y,1,b\n", "no 'model' column"),
        ("prompt,x,notes\nq,a,b\n", "at least two models"),
        ("prompt,model,output\nq,x,a\nr,x,b\n", "at least two models, but there is only x"),
        ("prompt,model,output\nq,x,a\nq,y,b\nq,x,c\n", "row 4: it is a duplicate of row 2"),
        ("prompt,x,y\nq,a,b\nq,c,d\n", "row 3: it is a duplicate of row 2"),
        ("prompt,model,output\nq,x,a\nq,,b\n", "row 3: the model is missing"),
        ("prompt,model,output\nq,x,a\n,y,b\n", "row 3: the prompt is missing"),
        ("prompt,model,output\nq,GPT,a\nq,y,b\nr,gpt,c\n", "differ only in letter case"),
        ("prompt,model,output\nq,x,a\nr,y,b\n", "no prompt has answers from two models"),
        ("prompt,model,output\nq,w,a\nq,x,b\nr,y,c\nr,z,d\n", r"never compared.*\(w and x\) and \(y and z\)"),
        ("prompt,model_a,model_b,winner\nq,x,y,a\n", "`rank_votes`"),
        ("model_a,model_b,winner\nx,y,a\n", "`rank_votes`"),
        ("prompt,model,output\n" + "".join(f"q,m{n},a\n" for n in range(501)), "limit of 500"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_names_the_file_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=f"answers.csv.*{message}"):
        read(text)


def test_the_rows_of_a_model_that_was_not_chosen_are_no_missing_answers():
    rows = [{"id": f"{model}{n}", "input": f"Q{n}", "model": model, "output": "A"} for n in range(3) for model in "abc"]
    answers = read_answers(rows, ["a", "b"], own_contexts=True)
    assert len(answers.by_prompt) == 3 and not answers.notes


def test_rows_that_share_only_a_prompt_id_are_said_to_be_no_pair():
    rows = [{"prompt_id": "p", "input": f"Hello from {model}", "model": model, "output": "A"} for model in "ab"]
    with pytest.raises(InputError, match="prompt_id 'p' were asked different things"):
        read_answers(rows)
