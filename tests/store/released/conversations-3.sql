BEGIN TRANSACTION;
CREATE TABLE answered (
    conversation TEXT NOT NULL,
    scope TEXT NOT NULL,
    questions TEXT NOT NULL,
    judge TEXT NOT NULL,
    PRIMARY KEY (conversation, scope, questions)
) WITHOUT ROWID;
INSERT INTO "answered" VALUES('by-tens','10','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('by-tens','30','a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('by-tens','50','92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('corrected','1','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('corrected','3','7d8b4889bcf1faef','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('corrected','3','a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('corrected','5','7d8b4889bcf1faef','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('corrected','5','92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('corrected','6','7d8b4889bcf1faef','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('early','1','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('from-0','0','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('from-0','2','a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('from-0','4','92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('judged','1','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('judged','3','a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('judged','5','92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('last-two','5','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('own-roles','2','95c7fe2897b115c3 7f14a0de06099502 ea8240a2e9f6f30a','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('reworded','1','0060d30c7eceef19','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('reworded','1','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('reworded','3','a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('reworded','5','92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('single','all:7f832a09ab7187d7','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('ungraded','1','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('ungraded','3','a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('ungraded','5','92a45cf886b3e02c','openai:gpt-4o-mini');
INSERT INTO "answered" VALUES('unknown','1','7d8b4889bcf1faef a30bc933953530c0 92a45cf886b3e02c','openai:gpt-4o-mini');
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
INSERT INTO "checklists" VALUES('acd94c048108901f','{"items": [{"id": "budget", "description": "Asks about the budget", "dimension": "coverage", "weight": 2.0}, {"id": "timeline", "description": "Asks about the timeline", "dimension": "coverage", "weight": 1.0}, {"id": "risks", "description": "Asks about the caf\u00e9''s risks", "dimension": "coverage", "weight": 1.0}], "dimensions": {"coverage": 80}, "judged": {"technique": {"max": 20, "rubric": "Well ordered"}}, "graded_role": "user", "roles": []}');
INSERT INTO "checklists" VALUES('ddc5cc35e6291e89','{"items": [{"id": "budget", "description": "Asks about the budget", "dimension": "coverage", "weight": 2.0}, {"id": "timeline", "description": "Asks about the timeline", "dimension": "coverage", "weight": 1.0}, {"id": "risks", "description": "Asks about the caf\u00e9''s risks", "dimension": "coverage", "weight": 1.0}], "dimensions": {"coverage": 100}, "judged": {}, "graded_role": "user", "roles": []}');
INSERT INTO "checklists" VALUES('e7b06e78a31987fc','{"items": [{"id": "budget", "description": "Names a price", "dimension": "coverage", "weight": 2.0}, {"id": "timeline", "description": "Asks about the timeline", "dimension": "coverage", "weight": 1.0}, {"id": "risks", "description": "Asks about the caf\u00e9''s risks", "dimension": "coverage", "weight": 1.0}], "dimensions": {"coverage": 100}, "judged": {}, "graded_role": "user", "roles": []}');
INSERT INTO "checklists" VALUES('940921d6ef4d6bbe','{"items": [{"id": "budget", "description": "Asks about the budget", "dimension": "coverage", "weight": 2.0}, {"id": "timeline", "description": "Asks about the timeline", "dimension": "coverage", "weight": 1.0}, {"id": "risks", "description": "Asks about the caf\u00e9''s risks", "dimension": "coverage", "weight": 1.0}], "dimensions": {"coverage": 100}, "judged": {}, "graded_role": "agent", "roles": ["agent", "customer"]}');
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    checklist TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "conversations" VALUES('by-tens','acd94c048108901f');
INSERT INTO "conversations" VALUES('corrected','acd94c048108901f');
INSERT INTO "conversations" VALUES('early','ddc5cc35e6291e89');
INSERT INTO "conversations" VALUES('from-0','ddc5cc35e6291e89');
INSERT INTO "conversations" VALUES('judged','acd94c048108901f');
INSERT INTO "conversations" VALUES('last-two','ddc5cc35e6291e89');
INSERT INTO "conversations" VALUES('own-roles','940921d6ef4d6bbe');
INSERT INTO "conversations" VALUES('reworded','e7b06e78a31987fc');
INSERT INTO "conversations" VALUES('single','acd94c048108901f');
INSERT INTO "conversations" VALUES('ungraded','ddc5cc35e6291e89');
INSERT INTO "conversations" VALUES('unknown','ddc5cc35e6291e89');
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE TABLE facts (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    data TEXT NOT NULL
);
INSERT INTO "facts" VALUES(1,'judged','{"item": "budget", "turn": 1, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(2,'judged','{"item": "timeline", "turn": 3, "quote": "timeline", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "a30bc933953530c0", "scope": "3", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(3,'single','{"item": "budget", "turn": 1, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "all:7f832a09ab7187d7", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(4,'corrected','{"item": "budget", "turn": 1, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(5,'corrected','{"item": "timeline", "turn": 3, "quote": "timeline", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "a30bc933953530c0", "scope": "3", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(6,'corrected','{"item": "budget", "turn": null, "quote": "", "judge": null, "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "5", "covered": false, "reason": "Small talk", "by": "Ada", "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(7,'corrected','{"item": "risks", "turn": 3, "quote": "And the timeline?", "judge": null, "checklist_version": "4682afbd75eefe9c", "question": "92a45cf886b3e02c", "scope": "5", "covered": true, "reason": "Implied", "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(8,'corrected','{"item": "budget", "turn": 6, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "6", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(9,'reworded','{"item": "budget", "turn": 1, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(10,'reworded','{"item": "timeline", "turn": 3, "quote": "timeline", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "a30bc933953530c0", "scope": "3", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(11,'reworded','{"item": "budget", "turn": 1, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "e469006a46f2da38", "question": "0060d30c7eceef19", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(12,'from-0','{"item": "budget", "turn": 0, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "0", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(13,'from-0','{"item": "timeline", "turn": 2, "quote": "timeline", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "a30bc933953530c0", "scope": "2", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(14,'by-tens','{"item": "budget", "turn": 10, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "10", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(15,'by-tens','{"item": "timeline", "turn": 30, "quote": "timeline", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "a30bc933953530c0", "scope": "30", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(16,'early','{"item": "budget", "turn": 1, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(17,'early','{"item": "timeline", "turn": 1, "quote": "timeline", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "a30bc933953530c0", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(18,'early','{"item": "risks", "turn": 1, "quote": "risks", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "92a45cf886b3e02c", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(19,'ungraded','{"item": "budget", "turn": 1, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(20,'ungraded','{"item": "timeline", "turn": 3, "quote": "timeline", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "a30bc933953530c0", "scope": "3", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "facts" VALUES(21,'unknown','{"item": "budget", "turn": 1, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "4682afbd75eefe9c", "question": "7d8b4889bcf1faef", "scope": "1", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:04:00+00:00"}');
INSERT INTO "facts" VALUES(22,'own-roles','{"item": "budget", "turn": 2, "quote": "budget", "judge": "openai:gpt-4o-mini", "checklist_version": "46ad269165517bbe", "question": "95c7fe2897b115c3", "scope": "2", "covered": true, "reason": null, "by": null, "recorded": "2026-12-31T22:04:00+00:00"}');
CREATE TABLE grades (
    conversation TEXT NOT NULL,
    revision INTEGER NOT NULL,
    basis TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (conversation, revision),
    UNIQUE (conversation, basis)
);
INSERT INTO "grades" VALUES('judged',1,'b511e16b44b1b417','{"judges": ["openai:gpt-4o-mini"], "checklist": "acd94c048108901f", "transcript": "all:7f832a09ab7187d7", "last_turn": 5, "method": "per_turn", "facts": [0, 1], "judged": {"technique": "284dc6231e44a4a6"}, "dimensions": {"coverage": 60, "technique": 15}, "basis": "b511e16b44b1b417", "revision": 1, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('single',1,'726e22a2eb18fcd5','{"judges": ["openai:gpt-4o-mini"], "checklist": "acd94c048108901f", "transcript": "all:7f832a09ab7187d7", "last_turn": 5, "method": "single_prompt", "facts": [0], "judged": {"technique": "258535cd1e763f63"}, "dimensions": {"coverage": 40, "technique": 9}, "basis": "726e22a2eb18fcd5", "revision": 1, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('corrected',1,'b511e16b44b1b417','{"judges": ["openai:gpt-4o-mini"], "checklist": "acd94c048108901f", "transcript": "all:7f832a09ab7187d7", "last_turn": 5, "method": "per_turn", "facts": [0, 1], "judged": {"technique": "284dc6231e44a4a6"}, "dimensions": {"coverage": 60, "technique": 15}, "basis": "b511e16b44b1b417", "revision": 1, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('corrected',2,'70e36134bee02152','{"judges": ["openai:gpt-4o-mini"], "checklist": "acd94c048108901f", "transcript": "all:7f832a09ab7187d7", "last_turn": 5, "method": "per_turn", "facts": [2, 1, 3], "judged": {"technique": "284dc6231e44a4a6"}, "dimensions": {"coverage": 40, "technique": 15}, "basis": "70e36134bee02152", "revision": 2, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('corrected',3,'0970e564b64f9ff3','{"judges": ["openai:gpt-4o-mini"], "checklist": "acd94c048108901f", "transcript": "all:365754f9e01575cf", "last_turn": 6, "method": "per_turn", "facts": [4, 1, 3], "judged": {"technique": "088c6bcdd68f60f9"}, "dimensions": {"coverage": 80, "technique": 15}, "basis": "0970e564b64f9ff3", "revision": 3, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('reworded',1,'bedffa388d9975fb','{"judges": ["openai:gpt-4o-mini"], "checklist": "ddc5cc35e6291e89", "transcript": "all:7f832a09ab7187d7", "last_turn": 5, "method": "per_turn", "facts": [0, 1], "judged": {}, "dimensions": {"coverage": 75}, "basis": "bedffa388d9975fb", "revision": 1, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('reworded',2,'18c6bb098484de08','{"judges": ["openai:gpt-4o-mini"], "checklist": "e7b06e78a31987fc", "transcript": "all:7f832a09ab7187d7", "last_turn": 5, "method": "per_turn", "facts": [2, 1], "judged": {}, "dimensions": {"coverage": 75}, "basis": "18c6bb098484de08", "revision": 2, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('from-0',1,'a1c18cd776831f0a','{"judges": ["openai:gpt-4o-mini"], "checklist": "ddc5cc35e6291e89", "transcript": "all:f832d884f5a967e7", "last_turn": 4, "method": "per_turn", "facts": [0, 1], "judged": {}, "dimensions": {"coverage": 75}, "basis": "a1c18cd776831f0a", "revision": 1, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('by-tens',1,'c8998dfe48169de4','{"judges": ["openai:gpt-4o-mini"], "checklist": "acd94c048108901f", "transcript": "all:e1cedd0d5bbf0678", "last_turn": 50, "method": "per_turn", "facts": [0, 1], "judged": {"technique": "a7bd6f9e2cffdb66"}, "dimensions": {"coverage": 60, "technique": 15}, "basis": "c8998dfe48169de4", "revision": 1, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('last-two',1,'e367a76884c46153','{"judges": ["openai:gpt-4o-mini"], "checklist": "ddc5cc35e6291e89", "transcript": "all:6a2bcdf4f2dca0e7", "last_turn": 5, "method": "per_turn", "facts": [], "judged": {}, "dimensions": {"coverage": 0}, "basis": "e367a76884c46153", "revision": 1, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('early',1,'98a0139f70601ff9','{"judges": ["openai:gpt-4o-mini"], "checklist": "ddc5cc35e6291e89", "transcript": "all:054ecd4943705a58", "last_turn": 5, "method": "per_turn", "facts": [0, 1, 2], "judged": {}, "dimensions": {"coverage": 100}, "basis": "98a0139f70601ff9", "revision": 1, "issued": "2026-12-31T22:03:59+00:00"}');
INSERT INTO "grades" VALUES('own-roles',1,'aed9ed10b106c0e0','{"judges": ["openai:gpt-4o-mini"], "checklist": "940921d6ef4d6bbe", "transcript": "all:49e5cbf72534a0dc", "last_turn": 2, "method": "per_turn", "facts": [0], "judged": {}, "dimensions": {"coverage": 50}, "basis": "aed9ed10b106c0e0", "revision": 1, "issued": "2026-12-31T22:04:00+00:00"}');
CREATE TABLE judgments (
    conversation TEXT NOT NULL,
    key TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (conversation, key)
);
INSERT INTO "judgments" VALUES('judged','284dc6231e44a4a6','{"score": 0.75, "reason": "Orderly.", "judge": "openai:gpt-4o-mini", "missed": ["risks"]}');
INSERT INTO "judgments" VALUES('single','258535cd1e763f63','{"score": 0.45, "reason": "Brief.", "judge": "openai:gpt-4o-mini", "missed": []}');
INSERT INTO "judgments" VALUES('corrected','284dc6231e44a4a6','{"score": 0.75, "reason": "Orderly.", "judge": "openai:gpt-4o-mini", "missed": ["risks"]}');
INSERT INTO "judgments" VALUES('corrected','088c6bcdd68f60f9','{"score": 0.75, "reason": "Orderly.", "judge": "openai:gpt-4o-mini", "missed": []}');
INSERT INTO "judgments" VALUES('by-tens','a7bd6f9e2cffdb66','{"score": 0.75, "reason": "Orderly.", "judge": "openai:gpt-4o-mini", "missed": ["risks"]}');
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
CREATE TABLE turns (
    conversation TEXT NOT NULL,
    turn INTEGER NOT NULL,
    role TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (conversation, turn)
);
INSERT INTO "turns" VALUES('judged',1,'user','What is your budget?');
INSERT INTO "turns" VALUES('judged',2,'assistant','Small.');
INSERT INTO "turns" VALUES('judged',3,'user','And the timeline?');
INSERT INTO "turns" VALUES('judged',4,'assistant','March.');
INSERT INTO "turns" VALUES('judged',5,'user','Thanks.');
INSERT INTO "turns" VALUES('single',1,'user','What is your budget?');
INSERT INTO "turns" VALUES('single',2,'assistant','Small.');
INSERT INTO "turns" VALUES('single',3,'user','And the timeline?');
INSERT INTO "turns" VALUES('single',4,'assistant','March.');
INSERT INTO "turns" VALUES('single',5,'user','Thanks.');
INSERT INTO "turns" VALUES('corrected',1,'user','What is your budget?');
INSERT INTO "turns" VALUES('corrected',2,'assistant','Small.');
INSERT INTO "turns" VALUES('corrected',3,'user','And the timeline?');
INSERT INTO "turns" VALUES('corrected',4,'assistant','March.');
INSERT INTO "turns" VALUES('corrected',5,'user','Thanks.');
INSERT INTO "turns" VALUES('corrected',6,'user','Seriously, the budget?');
INSERT INTO "turns" VALUES('reworded',1,'user','What is your budget?');
INSERT INTO "turns" VALUES('reworded',2,'assistant','Small.');
INSERT INTO "turns" VALUES('reworded',3,'user','And the timeline?');
INSERT INTO "turns" VALUES('reworded',4,'assistant','March.');
INSERT INTO "turns" VALUES('reworded',5,'user','Thanks.');
INSERT INTO "turns" VALUES('from-0',0,'user','What is your budget?');
INSERT INTO "turns" VALUES('from-0',1,'assistant','Small.');
INSERT INTO "turns" VALUES('from-0',2,'user','And the timeline?');
INSERT INTO "turns" VALUES('from-0',3,'assistant','March.');
INSERT INTO "turns" VALUES('from-0',4,'user','Thanks.');
INSERT INTO "turns" VALUES('by-tens',10,'user','What is your budget?');
INSERT INTO "turns" VALUES('by-tens',20,'assistant','Small.');
INSERT INTO "turns" VALUES('by-tens',30,'user','And the timeline?');
INSERT INTO "turns" VALUES('by-tens',40,'assistant','March.');
INSERT INTO "turns" VALUES('by-tens',50,'user','Thanks.');
INSERT INTO "turns" VALUES('last-two',4,'assistant','March.');
INSERT INTO "turns" VALUES('last-two',5,'user','Thanks.');
INSERT INTO "turns" VALUES('early',1,'user','The budget, timeline and risks?');
INSERT INTO "turns" VALUES('early',2,'assistant','Small.');
INSERT INTO "turns" VALUES('early',3,'user','And the timeline?');
INSERT INTO "turns" VALUES('early',4,'assistant','March.');
INSERT INTO "turns" VALUES('early',5,'user','Thanks.');
INSERT INTO "turns" VALUES('ungraded',1,'user','What is your budget?');
INSERT INTO "turns" VALUES('ungraded',2,'assistant','Small.');
INSERT INTO "turns" VALUES('ungraded',3,'user','And the timeline?');
INSERT INTO "turns" VALUES('ungraded',4,'assistant','March.');
INSERT INTO "turns" VALUES('ungraded',5,'user','Thanks.');
INSERT INTO "turns" VALUES('unknown',1,'user','What is your budget?');
INSERT INTO "turns" VALUES('unknown',2,'assistant','Small.');
INSERT INTO "turns" VALUES('unknown',3,'user','FAIL');
INSERT INTO "turns" VALUES('own-roles',1,'customer','Hello');
INSERT INTO "turns" VALUES('own-roles',2,'agent','Your budget?');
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
