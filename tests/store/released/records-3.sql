PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE answered (
    conversation TEXT NOT NULL,
    scope TEXT NOT NULL,
    questions TEXT NOT NULL,
    judge TEXT NOT NULL,
    PRIMARY KEY (conversation, scope, questions)
) WITHOUT ROWID;
INSERT INTO "answered" VALUES('call-1','1','205005381d7632bb 7d8b4889bcf1faef 4c0409d481f1c832 f1f8579b92cfe716 f7f156d9f28dd4f4','openai:gpt-4o');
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
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
);
INSERT INTO "entries" VALUES(1,'20261231-182915-7a0584','pair','{"prompt": "Why?", "model_a": "v1", "model_b": "v2", "output_a": "Because it rains.", "output_b": "No.", "winner": "a", "share": 1.0, "consistent": true, "error": null, "judge": "openai:gpt-4o", "cost": 0.00101, "rounds": [{"slot": "A", "reason": "It is fuller.", "error": null, "probability": null}, {"slot": "B", "reason": "It is fuller.", "error": null, "probability": null}], "votes": []}');
INSERT INTO "entries" VALUES(2,'20261231-182915-7a0584','ranking','{"conclusion": "v1 leads, but not beyond chance: that takes at least 6 prompts, not 1.", "models": ["v1", "v2"], "rankings": [["v1", 1.0], ["v2", 0.0]], "win_rates": {"v1": 1.0, "v2": 0.0}, "win_matrix": {"v1": {"v2": 1.0}, "v2": {"v1": 0.0}}, "best_model": "v1", "worst_model": "v2", "total_comparisons": 2, "ratings": {"v1": {"rating": 1095.4242509439325, "low": 861.288904744493, "high": 1667.9064127446986}, "v2": {"rating": 904.5757490560675, "low": 332.09358725530126, "high": 1138.711095255507}}, "significant": false, "coverage": 1.0, "inconclusive": false, "prompts": 1, "flip_rate": 0.0, "first_slot_rate": 0.5, "judge": "openai:gpt-4o", "cost": 0.00101, "length_control": null, "corrected": null, "adaptive": null, "errors": {}, "notes": ["Read these columns as models: v1 and v2. To choose others, name each with --model."]}');
INSERT INTO "entries" VALUES(3,'20261231-182918-bd9528','score','{"id": "hours", "metric": "faithfulness", "score": 1.0, "passed": true, "reason": "1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 0.00103, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "7a1b7f47", "claims": [{"claim": "It does what was asked.", "supported": true}], "input": "When does the shop open?", "output": "The shop opens at nine."}');
INSERT INTO "entries" VALUES(4,'20261231-182918-bd9528','score','{"id": "refund", "metric": "faithfulness", "score": 1.0, "passed": true, "reason": "1 of 1 claim supported by the context. It does what was asked.", "error": null, "cost": 0.001045, "threshold": 0.7, "judge": "openai:gpt-4o", "metric_version": "7a1b7f47", "claims": [{"claim": "It does what was asked.", "supported": true}], "input": "How long do refunds take?", "output": "Refunds take up to five working days."}');
INSERT INTO "entries" VALUES(5,'20261231-182923-303bad','conversation','{"id": "call-1", "revision": 1}');
INSERT INTO "entries" VALUES(6,'20261231-182923-303bad','grade','{"mean": 100.0, "coverage": 1.0, "conclusive": true, "conclusion": "1 of 1 conversation graded, with a mean of 100.0 out of 100."}');
INSERT INTO "entries" VALUES(7,'20261231-182926-941621','audit','{"conclusion": "Use a cascade from toy-small to toy-large: it agrees with people on 96.7% of held-out cases (95% interval 85.5% to 100.0%).", "kind": "pairs", "cases": 30, "labelled": 30, "threshold": null, "coverage": 1.0, "inconclusive": false, "judges": {"toy-large": {"asked": 60, "unscored": 0, "errors": {}, "failure_rate": 0.0, "cost": 0.004000000000000001, "repeatability": null, "accuracy": 0.9666666666666667, "verdict_accuracy": 0.9666666666666667, "kappa": 0.9330357142857143, "length_preference": 0.4642857142857143, "length_bias": 0.03571428571428581, "consistency": 0.9333333333333333, "first_slot_rate": 0.5333333333333333, "rank_correlation": null, "best_threshold": null, "intervals": {"failure_rate": [0.0, 0.11570330822202779], "accuracy": [0.8548201353853732, 1.0], "verdict_accuracy": [0.8548201353853732, 1.0], "kappa": [0.7093770872315266, 1], "length_preference": [0.274553594581626, 0.6540178339898026], "length_bias": [-0.09213026558955884, 0.1547419714109688], "consistency": [0.7855227968957252, 1.0], "first_slot_rate": [0.47162490228158516, 0.6072386015521374]}}, "toy-small": {"asked": 60, "unscored": 0, "errors": {}, "failure_rate": 0.0, "cost": 0.00019999999999999996, "repeatability": null, "accuracy": 0.9, "verdict_accuracy": 0.9, "kappa": 0.7982062780269059, "length_preference": 0.5, "length_bias": 0.0714285714285714, "consistency": 0.8, "first_slot_rate": 0.6, "rank_correlation": null, "best_threshold": null, "intervals": {"failure_rate": [0.0, 0.11570330822202779], "accuracy": [0.7958670226001751, 0.9759579220091108], "verdict_accuracy": [0.7958670226001751, 0.9759579220091108], "kappa": [0.5901478627935735, 0.9511352771459631], "length_preference": [0.3249903760167926, 0.6750096239832074], "length_bias": [-0.06082441267885408, 0.18604782432167344], "consistency": [0.6247082397957879, 0.9519158440182216], "first_slot_rate": [0.5240420779908892, 0.687645880102106]}}}, "agreement": {"alpha": 0.7820867959372115, "effective_votes": 1.3033370452904232, "kappas": {"toy-large": {"toy-small": 0.781021897810219}, "toy-small": {"toy-large": 0.781021897810219}}, "intervals": {"alpha": [0.5267153806479226, 0.9840227092078826], "effective_votes": [1, 1.6783823814178944]}}, "recommended": {"method": "cascade", "judges": ["toy-small", "toy-large"], "weights": null, "threshold": null, "margin": null, "accuracy": 0.9666666666666666, "low": 0.854820135385373, "high": 1.0, "baseline": 0.5333333333333333, "cost": 0.0009999999999999996, "strong_rate": 0.19999999999999984, "name": "audited", "description": "a cascade from toy-small to toy-large", "settings": "[tool.evenhand.judges.audited]\ncheap = [\"toy-small\"]\nstrong = \"toy-large\""}, "candidates": [{"method": "single", "judges": ["toy-large"], "weights": [1.0], "threshold": null, "margin": null, "accuracy": 0.9666666666666666, "low": 0.854820135385373, "high": 1.0, "baseline": 0.5333333333333333, "cost": 0.004000000000000001, "strong_rate": null, "name": "audited", "description": "toy-large alone", "settings": "[tool.evenhand.judges.audited]\njudges = [\"toy-large\"]"}, {"method": "weighted", "judges": ["toy-large", "toy-small"], "weights": [2.708, 1.946], "threshold": null, "margin": null, "accuracy": 0.9666666666666666, "low": 0.854820135385373, "high": 1.0, "baseline": 0.5333333333333333, "cost": 0.004200000000000001, "strong_rate": null, "name": "audited", "description": "a weighted panel of toy-large and toy-small", "settings": "[tool.evenhand.judges.audited]\njudges = [\"toy-large\", \"toy-small\"]\nstrategy = \"weighted_average\"\nweights = [2.708, 1.946]"}, {"method": "majority", "judges": ["toy-large", "toy-small"], "weights": [1.0, 1.0], "threshold": null, "margin": null, "accuracy": 0.9666666666666666, "low": 0.854820135385373, "high": 1.0, "baseline": 0.5333333333333333, "cost": 0.004200000000000001, "strong_rate": null, "name": "audited", "description": "a majority of toy-large and toy-small", "settings": "[tool.evenhand.judges.audited]\njudges = [\"toy-large\", \"toy-small\"]\nstrategy = \"majority_vote\""}, {"method": "cascade", "judges": ["toy-small", "toy-large"], "weights": null, "threshold": null, "margin": null, "accuracy": 0.9666666666666666, "low": 0.854820135385373, "high": 1.0, "baseline": 0.5333333333333333, "cost": 0.0009999999999999996, "strong_rate": 0.19999999999999984, "name": "audited", "description": "a cascade from toy-small to toy-large", "settings": "[tool.evenhand.judges.audited]\ncheap = [\"toy-small\"]\nstrong = \"toy-large\""}], "disagreements": [{"id": "4", "text": "Answer in one word: what colour is a ripe banana?", "label": "a", "verdicts": {"toy-large": "tie", "toy-small": "tie"}, "gap": 0.5, "reason": ""}, {"id": "8", "text": "Which is heavier, a kilogram of iron or of wool?", "label": "b", "verdicts": {"toy-large": "tie", "toy-small": "tie"}, "gap": 0.5, "reason": ""}, {"id": "15", "text": "Fix the spelling: ''recieve''.", "label": "a", "verdicts": {"toy-large": "a", "toy-small": "tie"}, "gap": 0.25, "reason": ""}, {"id": "16", "text": "What day comes after Tuesday?", "label": "b", "verdicts": {"toy-large": "b", "toy-small": "tie"}, "gap": 0.25, "reason": ""}, {"id": "22", "text": "What does len(''abc'') return in Python?", "label": "b", "verdicts": {"toy-large": "b", "toy-small": "tie"}, "gap": 0.25, "reason": ""}, {"id": "25", "text": "Reply with only yes or no: is the Sun a star?", "label": "b", "verdicts": {"toy-large": "b", "toy-small": "tie"}, "gap": 0.25, "reason": ""}], "notes": ["Before you use the settings, make sure that evenhand knows toy-small, toy-large by that name: as a model''s id, or under [tool.evenhand.judges]."]}');
INSERT INTO "entries" VALUES(8,'20261231-182927-7335ae','optimization','{"conclusion": "No gain: no candidate beat the starting prompt on the training examples.", "conclusive": true, "improved": false, "gain": 0.0, "name": "reply", "optimizer": "COPROOptimizer", "model": "openai:gpt-4o", "metric": "exact_match", "judge": "code", "threshold": 0.7, "steps": [{"step": "reply", "before": {"instruction": "Reply briefly.", "demos": []}, "after": {"instruction": "Reply briefly.", "demos": []}}], "history": [{"calls": 6, "score": 1.0}, {"calls": 14, "score": 1.0}, {"calls": 20, "score": 1.0}, {"calls": 26, "score": 1.0}], "trained_on": 6, "held_out": 2, "coverage": 1.0, "min_coverage": 0.95, "baseline_score": 1.0, "score": 1.0, "baseline_pass_rate": 1.0, "pass_rate": 1.0, "gain_interval": [0.0, 0.0], "error": null, "stopped": null, "calls": 28, "cached": 0, "cost": 0.0031299999999999995}');
CREATE TABLE facts (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    data TEXT NOT NULL
);
INSERT INTO "facts" VALUES(1,'call-1','{"item": "problem", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "205005381d7632bb", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T18:29:24+00:00"}');
INSERT INTO "facts" VALUES(2,'call-1','{"item": "budget", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T18:29:24+00:00"}');
INSERT INTO "facts" VALUES(3,'call-1','{"item": "deadline", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "4c0409d481f1c832", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T18:29:24+00:00"}');
INSERT INTO "facts" VALUES(4,'call-1','{"item": "greeting", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "f1f8579b92cfe716", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T18:29:24+00:00"}');
INSERT INTO "facts" VALUES(5,'call-1','{"item": "thanks", "turn": 1, "quote": "Hello, how are you today? This is Sam.", "judge": "openai:gpt-4o", "checklist_version": "73fa7d2aa5729949", "question": "f7f156d9f28dd4f4", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T18:29:24+00:00"}');
INSERT INTO "facts" VALUES(6,'call-1','{"item": "deadline", "turn": null, "quote": "", "judge": null, "checklist_version": "73fa7d2aa5729949", "question": "4c0409d481f1c832", "scope": "7", "covered": false, "reason": "It was never asked", "by": "Ada", "recorded": "2026-12-31T18:29:25+00:00"}');
CREATE TABLE grades (
    conversation TEXT NOT NULL,
    revision INTEGER NOT NULL,
    basis TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (conversation, revision),
    UNIQUE (conversation, basis)
);
INSERT INTO "grades" VALUES('call-1',1,'9b5509908c83f22f','{"judges": ["openai:gpt-4o"], "checklist": "ca59731d0d3a2451", "transcript": "all:d6cbcfc3993d98d9", "last_turn": 7, "method": "per_turn", "facts": [0, 1, 2, 3, 4], "judged": {}, "dimensions": {"discovery": 70, "courtesy": 30}, "basis": "9b5509908c83f22f", "revision": 1, "issued": "2026-12-31T18:29:24+00:00"}');
INSERT INTO "grades" VALUES('call-1',2,'bdf50def9c85bd3e','{"judges": ["openai:gpt-4o"], "checklist": "ca59731d0d3a2451", "transcript": "all:d6cbcfc3993d98d9", "last_turn": 7, "method": "per_turn", "facts": [0, 1, 5, 3, 4], "judged": {}, "dimensions": {"discovery": 56, "courtesy": 30}, "basis": "bdf50def9c85bd3e", "revision": 2, "issued": "2026-12-31T18:29:25+00:00"}');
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
INSERT INTO "runs" VALUES('20261231-182915-7a0584','rank','answers.csv',1.7987417559947807789e+09,NULL,0.95,'done',1.79874175745492076872e+09);
INSERT INTO "runs" VALUES('20261231-182918-bd9528','score','outputs.jsonl',1.7987417587828671932e+09,NULL,0.95,'done',1.79874176051563167567e+09);
INSERT INTO "runs" VALUES('20261231-182923-303bad','grade','calls.jsonl',1.79874176330060696598e+09,NULL,0.95,'failed',1.79874176467135620111e+09);
INSERT INTO "runs" VALUES('20261231-182926-941621','audit','audit_pairs.csv',1.79874176670958757398e+09,NULL,0.95,'done',1.79874176689081454274e+09);
INSERT INTO "runs" VALUES('20261231-182927-7335ae','python','',1.79874176796029257774e+09,NULL,0.95,'done',1.79874176942611408236e+09);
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
INSERT INTO "spending" VALUES('20261231-182915-7a0584','openai:gpt-4o','pairwise',2,0,0.00101,0.0,0,2,1560,316,0,22);
INSERT INTO "spending" VALUES('20261231-182918-bd9528','openai:gpt-4o','faithfulness',2,0,0.002075,0.0,0,2,2812,534,0,74);
INSERT INTO "spending" VALUES('20261231-182923-303bad','openai:gpt-4o','checklist',1,0,0.001535,0.0,0,1,1786,206,0,102);
INSERT INTO "spending" VALUES('20261231-182927-7335ae','openai:gpt-4o','reply',26,0,0.00247,0.0,0,26,1704,676,0,78);
INSERT INTO "spending" VALUES('20261231-182927-7335ae','openai:gpt-4o','proposals',2,0,0.00066,0.0,0,2,884,240,0,6);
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
