BEGIN TRANSACTION;
CREATE TABLE answered (
    conversation TEXT NOT NULL,
    scope TEXT NOT NULL,
    questions TEXT NOT NULL,
    judge TEXT NOT NULL,
    PRIMARY KEY (conversation, scope, questions)
) WITHOUT ROWID;
INSERT INTO "answered" VALUES('call-1','1','205005381d7632bb 7d8b4889bcf1faef 4c0409d481f1c832 f1f8579b92cfe716 f7f156d9f28dd4f4','openai:gpt-4o');
INSERT INTO "answered" VALUES('call-2','1','205005381d7632bb 7d8b4889bcf1faef 4c0409d481f1c832 f1f8579b92cfe716 f7f156d9f28dd4f4','openai:gpt-4o');
CREATE TABLE batches (
    token TEXT PRIMARY KEY,
    model TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    remote TEXT,
    created REAL NOT NULL,
    items TEXT NOT NULL  -- JSON: {cache key: [purpose, worst-case dollars]}
);
CREATE TABLE checklists (
    fingerprint TEXT PRIMARY KEY,
    data TEXT NOT NULL
);
INSERT INTO "checklists" VALUES('ca59731d0d3a2451','{"items": [{"id": "problem", "description": "Asks what problem the customer has", "dimension": "discovery", "weight": 2.0}, {"id": "budget", "description": "Asks about the budget", "dimension": "discovery", "weight": 2.0}, {"id": "deadline", "description": "Asks about the deadline", "dimension": "discovery", "weight": 1.0}, {"id": "greeting", "description": "Greets the other person", "dimension": "courtesy", "weight": 1.0}, {"id": "thanks", "description": "Says thank you", "dimension": "courtesy", "weight": 1.0}], "dimensions": {"discovery": 70, "courtesy": 30}, "judged": {}, "graded_role": "user", "roles": []}');
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    checklist TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "conversations" VALUES('call-1','ca59731d0d3a2451');
INSERT INTO "conversations" VALUES('call-2','ca59731d0d3a2451');
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
);
INSERT INTO "entries" VALUES(1,'20261231-214023-2f342c','score','{"metric": "hallucination", "score": null, "passed": null, "reason": "", "error": "No reply.", "cost": 0.0, "threshold": 0.7, "judge": "scripted", "metric_version": "3fe5b947", "output": "Paris is big."}');
INSERT INTO "entries" VALUES(2,'20261231-214023-2f342c','comparison','{"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 0.001015, "judge": "openai:gpt-4o", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": [], "prompt": "When?", "output_a": "Nine.", "output_b": "We open at nine.", "metric_version": "d584edea"}');
INSERT INTO "entries" VALUES(3,'20261231-214023-2f342c','score','{"id": "refund", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''Five working days'', got ''Refunds take up to five working days.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "input": "How long do refunds take?", "output": "Refunds take up to five working days."}');
INSERT INTO "entries" VALUES(4,'20261231-214023-2f342c','score','{"id": "hours", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''At nine'', got ''The shop opens at nine.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "input": "When does the shop open?", "output": "The shop opens at nine."}');
INSERT INTO "entries" VALUES(5,'20261231-214023-2f342c','score','{"id": "shipping", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''No, it costs 4 euros'', got ''Yes, shipping is always free.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "input": "Is shipping free?", "output": "Yes, shipping is always free."}');
INSERT INTO "entries" VALUES(6,'20261231-214023-2f342c','score','{"id": "warranty", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''Two years'', got ''The warranty lasts two years. It also covers theft.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "input": "How long is the warranty?", "output": "The warranty lasts two years. It also covers theft."}');
INSERT INTO "entries" VALUES(7,'20261231-214023-2f342c','score','{"id": "refund", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''Five working days'', got ''Refunds take up to five working days.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "input": "How long do refunds take?", "output": "Refunds take up to five working days."}');
INSERT INTO "entries" VALUES(8,'20261231-214023-2f342c','score','{"id": "hours", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''At nine'', got ''The shop opens at nine.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "input": "When does the shop open?", "output": "The shop opens at nine."}');
INSERT INTO "entries" VALUES(9,'20261231-214023-2f342c','score','{"id": "shipping", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''No, it costs 4 euros'', got ''Yes, shipping is always free.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "input": "Is shipping free?", "output": "Yes, shipping is always free."}');
INSERT INTO "entries" VALUES(10,'20261231-214023-2f342c','score','{"id": "warranty", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''Two years'', got ''The warranty lasts two years. It also covers theft.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "input": "How long is the warranty?", "output": "The warranty lasts two years. It also covers theft."}');
INSERT INTO "entries" VALUES(11,'20261231-214024-9b0a1f','pair','{"prompt": "Question 0?", "model_a": "v1", "model_b": "v2", "output_a": "v1", "output_b": "word v2", "winner": "b", "share": 0.0, "consistent": true, "error": null, "judge": "majority_vote(openai:gpt-4o, openai:gpt-4o-mini)", "cost": 0.0010653, "rounds": [{"slot": "B", "reason": "0 for a, 2 for b, 0 for a tie.", "error": null, "probability": null}, {"slot": "A", "reason": "0 for a, 2 for b, 0 for a tie.", "error": null, "probability": null}], "votes": [{"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 0.001005, "judge": "openai:gpt-4o", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}, {"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 6.0299999999999995e-05, "judge": "openai:gpt-4o-mini", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}]}');
INSERT INTO "entries" VALUES(12,'20261231-214024-9b0a1f','pair','{"prompt": "Question 1?", "model_a": "v1", "model_b": "v2", "output_a": "word v1", "output_b": "word word word v2", "winner": "b", "share": 0.0, "consistent": true, "error": null, "judge": "majority_vote(openai:gpt-4o, openai:gpt-4o-mini)", "cost": 0.0010865, "rounds": [{"slot": "B", "reason": "0 for a, 2 for b, 0 for a tie.", "error": null, "probability": null}, {"slot": "A", "reason": "0 for a, 2 for b, 0 for a tie.", "error": null, "probability": null}], "votes": [{"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 0.001025, "judge": "openai:gpt-4o", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}, {"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 6.15e-05, "judge": "openai:gpt-4o-mini", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}]}');
INSERT INTO "entries" VALUES(13,'20261231-214024-9b0a1f','pair','{"prompt": "Question 2?", "model_a": "v1", "model_b": "v2", "output_a": "word word v1", "output_b": "word word word word word v2", "winner": "b", "share": 0.0, "consistent": true, "error": null, "judge": "majority_vote(openai:gpt-4o, openai:gpt-4o-mini)", "cost": 0.0011076999999999999, "rounds": [{"slot": "B", "reason": "0 for a, 2 for b, 0 for a tie.", "error": null, "probability": null}, {"slot": "A", "reason": "0 for a, 2 for b, 0 for a tie.", "error": null, "probability": null}], "votes": [{"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 0.001045, "judge": "openai:gpt-4o", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}, {"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 6.27e-05, "judge": "openai:gpt-4o-mini", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}]}');
INSERT INTO "entries" VALUES(14,'20261231-214024-9b0a1f','ranking','{"conclusion": "v2 leads, but not beyond chance: that takes at least 6 prompts, not 3.", "models": ["v2", "v1"], "rankings": [["v2", 1.0], ["v1", 0.0]], "win_rates": {"v2": 1.0, "v1": 0.0}, "win_matrix": {"v2": {"v1": 1.0}, "v1": {"v2": 0.0}}, "best_model": "v2", "worst_model": "v1", "total_comparisons": 6, "ratings": {"v2": {"rating": 1169.0196080028513, "low": 995.7771331519549, "high": 1709.4596535158425}, "v1": {"rating": 830.9803919971487, "low": 290.5403464841578, "high": 1004.2228668480437}}, "significant": false, "coverage": 1.0, "inconclusive": false, "prompts": 3, "flip_rate": 0.0, "first_slot_rate": 0.5, "judge": "majority_vote(openai:gpt-4o, openai:gpt-4o-mini)", "cost": 0.0032594999999999994, "length_control": null, "corrected": {"v1": {"win_rate": 0.5, "low": 0.0, "high": 1.0, "labels": 2}, "v2": {"win_rate": 0.5, "low": 0.0, "high": 1.0, "labels": 2}}, "adaptive": null, "errors": {}, "notes": ["Length cannot be controlled for: it hardly varies, except from model to model."]}');
INSERT INTO "entries" VALUES(15,'20261231-214024-9b0a1f','pair','{"prompt": "Question 1?", "model_a": "v1", "model_b": "v2", "output_a": "word v1", "output_b": "word word word v2", "winner": "b", "share": 0.0, "consistent": true, "error": null, "judge": "cascade(openai:gpt-4o-mini > openai:gpt-4o)", "cost": 0.0, "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": [{"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 0.0, "judge": "openai:gpt-4o-mini", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}]}');
INSERT INTO "entries" VALUES(16,'20261231-214024-9b0a1f','pair','{"prompt": "Question 2?", "model_a": "v1", "model_b": "v2", "output_a": "word word v1", "output_b": "word word word word word v2", "winner": "b", "share": 0.0, "consistent": true, "error": null, "judge": "cascade(openai:gpt-4o-mini > openai:gpt-4o)", "cost": 0.0, "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": [{"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 0.0, "judge": "openai:gpt-4o-mini", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}]}');
INSERT INTO "entries" VALUES(17,'20261231-214024-9b0a1f','pair','{"prompt": "Question 0?", "model_a": "v1", "model_b": "v2", "output_a": "v1", "output_b": "word v2", "winner": "b", "share": 0.0, "consistent": true, "error": null, "judge": "cascade(openai:gpt-4o-mini > openai:gpt-4o)", "cost": 0.0, "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": [{"winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 0.0, "judge": "openai:gpt-4o-mini", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}]}');
INSERT INTO "entries" VALUES(18,'20261231-214024-9b0a1f','ranking','{"conclusion": "v2 leads, but not beyond chance: that takes at least 6 prompts, not 3.", "models": ["v2", "v1"], "rankings": [["v2", 0.875], ["v1", 0.125]], "win_rates": {"v2": 0.875, "v1": 0.125}, "win_matrix": {"v2": {"v1": 1.0}, "v1": {"v2": 0.0}}, "best_model": "v2", "worst_model": "v1", "total_comparisons": 6, "ratings": {"v2": {"rating": 1169.0196080028513, "low": 995.7771331519549, "high": 1709.4596535158425}, "v1": {"rating": 830.9803919971487, "low": 290.5403464841578, "high": 1004.2228668480437}}, "significant": false, "coverage": 1.0, "inconclusive": false, "prompts": 3, "flip_rate": 0.0, "first_slot_rate": 0.5, "judge": "cascade(openai:gpt-4o-mini > openai:gpt-4o)", "cost": 0.0, "length_control": null, "corrected": null, "adaptive": {"still_running": ["v2", "v1"], "round_robin_comparisons": 6}, "errors": {}, "notes": []}');
INSERT INTO "entries" VALUES(19,'20261231-214024-9b0a1f','ranking','{"conclusion": "x is best, beyond chance.", "models": ["x", "y"], "rankings": [["x", 1.0], ["y", 0.0]], "win_rates": {"x": 1.0, "y": 0.0}, "win_matrix": {"x": {"y": 1.0}, "y": {"x": 0.0}}, "best_model": "x", "worst_model": "y", "total_comparisons": 7, "ratings": {"x": {"rating": 1235.2182518111363, "low": 1082.2645809098851, "high": 1806.2608395441835}, "y": {"rating": 764.7817481888637, "low": 193.73916045581416, "high": 917.7354190901164}}, "significant": true, "coverage": 1.0, "inconclusive": false, "prompts": 7, "flip_rate": null, "first_slot_rate": 1.0, "judge": null, "cost": 0.0, "length_control": null, "corrected": null, "adaptive": null, "errors": {}, "notes": []}');
INSERT INTO "entries" VALUES(20,'20261231-214024-83267b','score','{"id": "0", "metric": "exact_match", "score": 1.0, "passed": true, "reason": "The output is the expected text.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "output": "0"}');
INSERT INTO "entries" VALUES(21,'20261231-214024-83267b','score','{"id": "1", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''0'', got ''1''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "output": "1"}');
INSERT INTO "entries" VALUES(22,'20261231-214024-83267b','score','{"id": "2", "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''0'', got ''2''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "output": "2"}');
INSERT INTO "entries" VALUES(23,'20261231-214024-83267b','score','{"id": "3", "metric": "exact_match", "score": 1.0, "passed": true, "reason": "The output is the expected text.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "output": "0"}');
INSERT INTO "entries" VALUES(24,'20261231-214024-83267b','corrected','{"metric": "exact_match", "mean": 0.5, "low": 0.0, "high": 1.0, "labels": 4, "raw_mean": 0.5, "raw_pass_rate": 0.5, "pass_fail": true, "models": {"v0": {"mean": 0.5, "low": 0.0, "high": 1.0, "labels": 2, "raw_mean": 0.5, "raw_pass_rate": 0.5}, "v1": {"mean": 0.5, "low": 0.0, "high": 1.0, "labels": 2, "raw_mean": 0.5, "raw_pass_rate": 0.5}}, "conclusion": "Going by 4 labels, people would pass 50% (95% interval 0% to 100%)."}');
INSERT INTO "entries" VALUES(25,'20261231-214024-83267b','audit','{"conclusion": "gpt-4o agrees with people on 50.0% of its verdicts (95% interval 0.0% to 100.0%), but these labels cannot support a recommendation.", "kind": "scores", "cases": 4, "labelled": 4, "threshold": 0.7, "coverage": 1.0, "inconclusive": false, "judges": {"gpt-4o": {"asked": 4, "unscored": 0, "errors": {}, "failure_rate": 0.0, "cost": 0.000485, "repeatability": 1.0, "accuracy": 0.5, "verdict_accuracy": 0.5, "kappa": 0.0, "length_preference": null, "length_bias": null, "consistency": null, "first_slot_rate": null, "rank_correlation": null, "best_threshold": null, "intervals": {"failure_rate": [0.0, 0.6023646356164747], "repeatability": [0.025000000000000022, 1.0], "accuracy": [0.0, 1.0], "verdict_accuracy": [0.0, 1.0], "kappa": [-0.6023646356164747, 0.6023646356164747]}}, "gpt-4o-mini": {"asked": 4, "unscored": 0, "errors": {}, "failure_rate": 0.0, "cost": 2.909999999999999e-05, "repeatability": 1.0, "accuracy": 0.5, "verdict_accuracy": 0.5, "kappa": 0.0, "length_preference": null, "length_bias": null, "consistency": null, "first_slot_rate": null, "rank_correlation": null, "best_threshold": null, "intervals": {"failure_rate": [0.0, 0.6023646356164747], "repeatability": [0.025000000000000022, 1.0], "accuracy": [0.0, 1.0], "verdict_accuracy": [0.0, 1.0], "kappa": [-0.6023646356164747, 0.6023646356164747]}}}, "agreement": {"alpha": null, "effective_votes": 1.0, "kappas": {"gpt-4o": {"gpt-4o-mini": null}, "gpt-4o-mini": {"gpt-4o": null}}, "intervals": {"effective_votes": [1.0, 1.6023646356164747]}}, "recommended": null, "candidates": [], "disagreements": [{"id": "1", "text": "1", "label": 0.0, "verdicts": {"gpt-4o": 0.8, "gpt-4o-mini": 0.8}, "gap": 0.8, "reason": "It does what was asked."}, {"id": "2", "text": "2", "label": 0.0, "verdicts": {"gpt-4o": 0.8, "gpt-4o-mini": 0.8}, "gap": 0.8, "reason": "It does what was asked."}], "notes": ["No recommendation: too few labels. It takes at least 20, and there are 4."]}');
INSERT INTO "entries" VALUES(26,'20261231-214024-493aa7','pair','{"prompt": "Why?", "model_a": "x", "model_b": "y", "output_a": "a", "output_b": "bb", "winner": "b", "share": 0.0, "consistent": true, "error": null, "judge": "openai:gpt-4o", "cost": 0.00099, "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}');
INSERT INTO "entries" VALUES(27,'20261231-214025-0b289a','conversation','{"id": "call-1", "revision": 1}');
INSERT INTO "entries" VALUES(28,'20261231-214025-0b289a','conversation','{"id": "call-2", "revision": 1}');
INSERT INTO "entries" VALUES(29,'20261231-214025-0b289a','grade','{"mean": 100.0, "coverage": 1.0, "conclusive": true, "conclusion": "2 of 2 conversations graded, with a mean of 100.0 out of 100."}');
INSERT INTO "entries" VALUES(30,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": true, "label": null, "metric": "hallucination", "score": 1.0, "passed": true, "reason": "1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 0.0009725, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "3fe5b947", "claims": [{"claim": "It does what was asked.", "supported": true}], "output": "We open at nine."}');
INSERT INTO "entries" VALUES(31,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": true, "label": null, "metric": "faithfulness", "score": 1.0, "passed": true, "reason": "2 of 2 judges passed it. openai:gpt-4o: 1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 0.0010467500000000002, "threshold": 0.7, "judge": "majority_vote(openai:gpt-4o, openai:gpt-4o-mini)", "metric_version": "7a1b7f47", "claims": [{"claim": "It does what was asked.", "supported": true}], "votes": [{"metric": "faithfulness", "score": 1.0, "passed": true, "reason": "1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 0.0009875, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "7a1b7f47", "claims": [{"claim": "It does what was asked.", "supported": true}]}, {"metric": "faithfulness", "score": 1.0, "passed": true, "reason": "1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 5.925e-05, "threshold": 0.7, "judge": "openai:gpt-4o-mini", "metric_version": "7a1b7f47", "claims": [{"claim": "It does what was asked.", "supported": true}]}], "disagreement": 0.0, "output": "We open at nine."}');
INSERT INTO "entries" VALUES(32,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": true, "label": null, "metric": "answer_relevance", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.00114, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "1305308b", "samples": [0.8, 0.8], "spread": 0.0, "input": "When?", "output": "We open at nine."}');
INSERT INTO "entries" VALUES(33,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": true, "label": "hours", "metric": "answer_correctness", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.0006575, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "e5f78c01", "output": "We open at nine."}');
INSERT INTO "entries" VALUES(34,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": true, "label": null, "metric": "summarization", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.0006625, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "6d01c0d6", "input": "The shop opens at nine.", "output": "We open at nine."}');
INSERT INTO "entries" VALUES(35,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": true, "label": null, "metric": "trajectory_goal_completion", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.00065, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "ae651cb9", "output": "[{\"role\": \"user\", \"content\": \"Go\"}]"}');
INSERT INTO "entries" VALUES(36,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": true, "label": null, "metric": "Polite?", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.0004775, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "9dad7e3b", "output": "We open at nine."}');
INSERT INTO "entries" VALUES(37,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": true, "label": null, "metric": "short", "score": 1.0, "passed": true, "reason": "", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "66902047", "output": "We open at nine."}');
INSERT INTO "entries" VALUES(38,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[We open at nine.]", "number": 1, "asserted": false, "label": null, "metric": "exact_match", "score": 0.0, "passed": false, "reason": "Expected ''At nine.'', got ''We open at nine.''.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "output": "We open at nine."}');
INSERT INTO "entries" VALUES(39,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": true, "label": null, "metric": "hallucination", "score": 1.0, "passed": true, "reason": "1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 0.0009675, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "3fe5b947", "claims": [{"claim": "It does what was asked.", "supported": true}], "output": "At nine."}');
INSERT INTO "entries" VALUES(40,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": true, "label": null, "metric": "faithfulness", "score": 1.0, "passed": true, "reason": "2 of 2 judges passed it. openai:gpt-4o: 1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 0.0010414500000000002, "threshold": 0.7, "judge": "majority_vote(openai:gpt-4o, openai:gpt-4o-mini)", "metric_version": "7a1b7f47", "claims": [{"claim": "It does what was asked.", "supported": true}], "votes": [{"metric": "faithfulness", "score": 1.0, "passed": true, "reason": "1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 0.0009825, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "7a1b7f47", "claims": [{"claim": "It does what was asked.", "supported": true}]}, {"metric": "faithfulness", "score": 1.0, "passed": true, "reason": "1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 5.895e-05, "threshold": 0.7, "judge": "openai:gpt-4o-mini", "metric_version": "7a1b7f47", "claims": [{"claim": "It does what was asked.", "supported": true}]}], "disagreement": 0.0, "output": "At nine."}');
INSERT INTO "entries" VALUES(41,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": true, "label": null, "metric": "answer_relevance", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.00113, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "1305308b", "samples": [0.8, 0.8], "spread": 0.0, "input": "When?", "output": "At nine."}');
INSERT INTO "entries" VALUES(42,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": true, "label": "hours", "metric": "answer_correctness", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.0006525, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "e5f78c01", "output": "At nine."}');
INSERT INTO "entries" VALUES(43,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": true, "label": null, "metric": "summarization", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.0006575, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "6d01c0d6", "input": "The shop opens at nine.", "output": "At nine."}');
INSERT INTO "entries" VALUES(44,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": true, "label": null, "metric": "trajectory_goal_completion", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "ae651cb9", "output": "[{\"role\": \"user\", \"content\": \"Go\"}]"}');
INSERT INTO "entries" VALUES(45,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": true, "label": null, "metric": "Polite?", "score": 0.8, "passed": true, "reason": "It does what was asked.", "error": null, "cost": 0.0004725, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "9dad7e3b", "output": "At nine."}');
INSERT INTO "entries" VALUES(46,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": true, "label": null, "metric": "short", "score": 1.0, "passed": true, "reason": "", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "66902047", "output": "At nine."}');
INSERT INTO "entries" VALUES(47,'20261231-214027-1e5058','score','{"test": "test_app.py::test_every_metric[At nine.]", "number": 1, "asserted": false, "label": null, "metric": "exact_match", "score": 1.0, "passed": true, "reason": "The output is the expected text.", "error": null, "cost": 0.0, "threshold": 0.7, "judge": "code", "metric_version": "1", "output": "At nine."}');
INSERT INTO "entries" VALUES(48,'20261231-214027-1e5058','comparison','{"test": "test_app.py::test_pair", "number": 1, "asserted": true, "wanted": ["b"], "label": null, "winner": "b", "consistent": true, "reason": "Output b won in both orders.", "error": null, "cost": 0.0, "judge": "openai:gpt-4o", "rounds": [{"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}], "votes": [], "prompt": "When?", "output_a": "Nine.", "output_b": "We open at nine.", "metric_version": "d584edea"}');
INSERT INTO "entries" VALUES(49,'20261231-214027-1e5058','tests','{"counts": {"passed": 3}, "failures": []}');
CREATE TABLE facts (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    data TEXT NOT NULL
);
INSERT INTO "facts" VALUES(1,'call-1','{"item": "problem", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "205005381d7632bb", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(2,'call-1','{"item": "budget", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(3,'call-1','{"item": "deadline", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "4c0409d481f1c832", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(4,'call-1','{"item": "greeting", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "f1f8579b92cfe716", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(5,'call-1','{"item": "thanks", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "f7f156d9f28dd4f4", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(6,'call-2','{"item": "problem", "turn": 1, "quote": "Hello! Our premium plan has forty integrations.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "205005381d7632bb", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(7,'call-2','{"item": "budget", "turn": 1, "quote": "Hello! Our premium plan has forty integrations.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(8,'call-2','{"item": "deadline", "turn": 1, "quote": "Hello! Our premium plan has forty integrations.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "4c0409d481f1c832", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(9,'call-2','{"item": "greeting", "turn": 1, "quote": "Hello! Our premium plan has forty integrations.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "f1f8579b92cfe716", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "facts" VALUES(10,'call-2','{"item": "thanks", "turn": 1, "quote": "Hello! Our premium plan has forty integrations.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "f7f156d9f28dd4f4", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T21:40:26+00:00"}');
CREATE TABLE grades (
    conversation TEXT NOT NULL,
    revision INTEGER NOT NULL,
    basis TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (conversation, revision),
    UNIQUE (conversation, basis)
);
INSERT INTO "grades" VALUES('call-1',1,'9b5509908c83f22f','{"judges": ["openai:gpt-4o"], "checklist": "ca59731d0d3a2451", "transcript": "all:d6cbcfc3993d98d9", "last_turn": 7, "method": "per_turn", "facts": [0, 1, 2, 3, 4], "judged": {}, "dimensions": {"discovery": 70, "courtesy": 30}, "basis": "9b5509908c83f22f", "revision": 1, "issued": "2026-12-31T21:40:26+00:00"}');
INSERT INTO "grades" VALUES('call-2',1,'9b98cbd6657c3977','{"judges": ["openai:gpt-4o"], "checklist": "ca59731d0d3a2451", "transcript": "all:5dca9322595b571f", "last_turn": 4, "method": "per_turn", "facts": [0, 1, 2, 3, 4], "judged": {}, "dimensions": {"discovery": 70, "courtesy": 30}, "basis": "9b98cbd6657c3977", "revision": 1, "issued": "2026-12-31T21:40:26+00:00"}');
CREATE TABLE judgments (
    conversation TEXT NOT NULL,
    key TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (conversation, key)
);
CREATE TABLE ledger (
    run TEXT NOT NULL,
    holder INTEGER NOT NULL,
    held INTEGER NOT NULL,
    settled INTEGER NOT NULL,
    expires REAL NOT NULL,
    PRIMARY KEY (run, holder)
);
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    title TEXT NOT NULL,
    started REAL NOT NULL,
    budget REAL,
    min_coverage REAL NOT NULL,
    status TEXT NOT NULL DEFAULT 'unfinished',
    -- The last run is the one written to last, so a pytest run comes after the runs that its tests open.
    updated REAL NOT NULL
);
INSERT INTO "runs" VALUES('20261231-214023-2f342c','python','',1.798753223500455141e+09,NULL,0.95,'done',1.79875322460597181313e+09);
INSERT INTO "runs" VALUES('20261231-214024-9b0a1f','python','',1.79875322460960173614e+09,NULL,0.95,'done',1.79875322469606375693e+09);
INSERT INTO "runs" VALUES('20261231-214024-83267b','python','',1.79875322471866536146e+09,NULL,0.95,'done',1.79875322477030968664e+09);
INSERT INTO "runs" VALUES('20261231-214024-493aa7','python','',1.79875322477419733995e+09,NULL,0.95,'interrupted',1.79875322478590464591e+09);
INSERT INTO "runs" VALUES('20261231-214025-0b289a','grade','examples/calls.jsonl',1.79875322567418026919e+09,NULL,0.95,'done',1.79875322630585670474e+09);
INSERT INTO "runs" VALUES('20261231-214027-1e5058','tests','test_app.py',1.79875322812745881079e+09,NULL,0.95,'done',1.79875322922460699082e+09);
CREATE TABLE spending (
    run TEXT NOT NULL,
    model TEXT NOT NULL,
    purpose TEXT NOT NULL,
    calls INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    spent REAL NOT NULL,
    saved REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    replies INTEGER NOT NULL,
    request_bytes INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    PRIMARY KEY (run, model, purpose)
);
INSERT INTO "spending" VALUES('20261231-214023-2f342c','openai:gpt-4o','pairwise',2,0,0.001015,0.0,0,2,1564,318,0,22);
INSERT INTO "spending" VALUES('20261231-214024-9b0a1f','openai:gpt-4o','pairwise',6,0,0.003075,0.0,0,6,4746,966,0,66);
INSERT INTO "spending" VALUES('20261231-214024-9b0a1f','openai:gpt-4o-mini','pairwise',6,6,0.0001845,0.0001845,0,6,4746,966,0,66);
INSERT INTO "spending" VALUES('20261231-214024-83267b','openai:gpt-4o','Right?',4,1,0.00194,0.000485,0,4,2920,568,0,52);
INSERT INTO "spending" VALUES('20261231-214024-83267b','openai:gpt-4o-mini','Right?',4,1,1.16400000000000010402e-04,2.91000000000000026006e-05,0,4,2920,568,0,52);
INSERT INTO "spending" VALUES('20261231-214024-493aa7','openai:gpt-4o','pairwise',2,0,0.00099,0.0,0,2,1526,308,0,22);
INSERT INTO "spending" VALUES('20261231-214025-0b289a','openai:gpt-4o','checklist',2,0,3.18750000000000022898e-03,0.0,0,2,3581,415,0,215);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o','hallucination',2,0,1.93999999999999988425e-03,0.0,0,2,2596,480,0,74);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o','faithfulness',2,0,1.97000000000000039662e-03,0.0,0,2,2642,492,0,74);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o-mini','faithfulness',2,0,0.0001182,0.0,0,2,2642,492,0,74);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o','answer_relevance',4,0,0.00227,0.0,0,4,3456,700,0,52);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o','answer_correctness',2,0,0.00131,0.0,0,2,2008,420,0,26);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o','summarization',2,0,0.00132,0.0,0,2,2022,424,0,26);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o','trajectory_goal_completion',1,1,0.00065,0.00065,0,1,994,208,0,13);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o','Polite?',2,0,0.00095,0.0,0,2,1432,276,0,26);
INSERT INTO "spending" VALUES('20261231-214027-1e5058','openai:gpt-4o','pairwise',0,2,0.0,0.001015,0,0,0,0,0,0);
CREATE TABLE turns (
    conversation TEXT NOT NULL,
    turn INTEGER NOT NULL,
    role TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (conversation, turn)
);
INSERT INTO "turns" VALUES('call-1',1,'user','Hello, how are you today? This is Sam.');
INSERT INTO "turns" VALUES('call-1',2,'assistant','Fine, Sam.');
INSERT INTO "turns" VALUES('call-1',3,'user','What problem are you hoping to solve?');
INSERT INTO "turns" VALUES('call-1',4,'assistant','Our invoices go out late every month.');
INSERT INTO "turns" VALUES('call-1',5,'user','What budget have you set aside for this?');
INSERT INTO "turns" VALUES('call-1',6,'assistant','About 400 a month, and we need it by March.');
INSERT INTO "turns" VALUES('call-1',7,'user','Thank you, I will send a quote today.');
INSERT INTO "turns" VALUES('call-2',1,'user','Hello! Our premium plan has forty integrations.');
INSERT INTO "turns" VALUES('call-2',2,'assistant','We only have a small budget.');
INSERT INTO "turns" VALUES('call-2',3,'user','It also comes with a mobile app.');
INSERT INTO "turns" VALUES('call-2',4,'assistant','I will think about it.');
CREATE INDEX entries_by_run ON entries (run, id);
CREATE INDEX facts_by_conversation ON facts (conversation);
CREATE TRIGGER turns_stay BEFORE UPDATE ON turns BEGIN SELECT RAISE(ABORT, 'turns are append-only'); END;
CREATE TRIGGER facts_stay BEFORE UPDATE ON facts BEGIN SELECT RAISE(ABORT, 'facts are append-only'); END;
CREATE TRIGGER grades_stay BEFORE UPDATE ON grades BEGIN SELECT RAISE(ABORT, 'grades are append-only'); END;
CREATE TRIGGER forget AFTER DELETE ON conversations BEGIN
    DELETE FROM turns WHERE conversation = old.id;
    DELETE FROM answered WHERE conversation = old.id;
    DELETE FROM facts WHERE conversation = old.id;
    DELETE FROM judgments WHERE conversation = old.id;
    DELETE FROM grades WHERE conversation = old.id;
END;
COMMIT;
PRAGMA user_version = 3;
