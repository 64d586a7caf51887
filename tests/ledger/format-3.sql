-- A job of ledger format 3, stopped by its deadline on its second night. Never edit it.
PRAGMA auto_vacuum = 2;
PRAGMA application_id = 1129466960;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE anchors (page INT, name TEXT, PRIMARY KEY (page, name)) WITHOUT ROWID;
INSERT INTO "anchors" VALUES(4,'end');
CREATE TABLE fetches (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, session INT NOT NULL, depth INT, found_on TEXT
);
INSERT INTO "fetches" VALUES(1,'ORIGIN/',2,0,NULL);
INSERT INTO "fetches" VALUES(2,'ORIGIN/gone',2,1,'ORIGIN/');
INSERT INTO "fetches" VALUES(3,'ORIGIN/flaps',2,1,'ORIGIN/');
INSERT INTO "fetches" VALUES(4,'ORIGIN/late',2,1,'ORIGIN/');
CREATE TABLE last_ok (fetch INT, session INT, item TEXT, notes TEXT, PRIMARY KEY (fetch, session));
INSERT INTO "last_ok" VALUES(2,1,'{"outcome":"ok","status":200,"final_url":"ORIGIN/gone","redirects":0,"redirect_chain":[],"attempts":1,"elapsed_ms":5,"content_type":"text/html","bytes":38,"truncated":false,"title":"Gone","checked_at":"2026-12-31T07:01:40Z","h1":"Still here"}','{"searched":"ORIGIN/gone","has_anchors":true,"page":[9,9,9,"mE9F","R6O+","",false,false,false,false]}');
INSERT INTO "last_ok" VALUES(3,1,'{"outcome":"ok","status":200,"final_url":"ORIGIN/flaps","redirects":0,"redirect_chain":[],"attempts":1,"elapsed_ms":11,"content_type":"text/html","bytes":31,"truncated":false,"title":"Flaps","checked_at":"2026-12-31T07:01:40Z","h1":"Up"}','{"searched":"ORIGIN/flaps","has_anchors":true,"page":[2,2,2,"hsUs","","",false,false,false,false]}');
INSERT INTO "last_ok" VALUES(4,1,'{"outcome":"ok","status":200,"final_url":"ORIGIN/late","redirects":0,"redirect_chain":[],"attempts":1,"elapsed_ms":12,"content_type":"text/html","bytes":42,"truncated":false,"title":"Late","checked_at":"2026-12-31T07:01:40Z","h1":"At last"}','{"searched":"ORIGIN/late","has_anchors":true,"page":[6,6,6,"Kh+V","","",false,false,false,false]}');
CREATE TABLE lines (id INTEGER PRIMARY KEY, fetch INT NOT NULL, line INT, url TEXT, cells TEXT);
INSERT INTO "lines" VALUES(1,1,1,'ORIGIN/',NULL);
INSERT INTO "lines" VALUES(2,2,NULL,'ORIGIN/gone',NULL);
INSERT INTO "lines" VALUES(3,3,NULL,'ORIGIN/flaps',NULL);
INSERT INTO "lines" VALUES(4,4,NULL,'ORIGIN/late',NULL);
CREATE TABLE links (
    source INT, target INT, fragment TEXT, is_asset INT, text TEXT, times INT,
    PRIMARY KEY (source, target, fragment)
) WITHOUT ROWID;
INSERT INTO "links" VALUES(1,2,'',0,'Gone',1);
INSERT INTO "links" VALUES(1,3,'',0,'',1);
INSERT INTO "links" VALUES(1,4,'end',0,'',1);
CREATE TABLE results (
    fetch INTEGER PRIMARY KEY, session INT NOT NULL, state INT NOT NULL,
    item TEXT, refusals INT, notes TEXT, known TEXT
);
INSERT INTO "results" VALUES(1,2,1,'{"outcome":"ok","status":200,"final_url":"ORIGIN/","redirects":0,"redirect_chain":[],"attempts":1,"elapsed_ms":6,"content_type":"text/html","bytes":102,"truncated":false,"title":"Home","checked_at":"2026-12-31T07:01:44Z","h1":"Hello"}',0,'{"recipe":1977319864,"validators":["ORIGIN/","\"1\"",null],"searched":"ORIGIN/","has_anchors":true,"found":{"hello":true},"page":[9,9,5,"","JwC4","nCRxn/bgb9+ROhYH",false,false,false,false]}','["ok",null,200,200,"ORIGIN/",3521422318,null,"2026-12-31T07:01:40Z","Home",1,0,0,{"found":{"hello":true}},null,"2026-12-31T07:01:40Z",false,[9,9,5,"","JwC4","nCRxn/bgb9+ROhYH",false,false,false,false],null,{"h1":[3751981041,4157704578,"Hello"]},null]');
INSERT INTO "results" VALUES(2,2,1,'{"outcome":"failed","status":404,"error":"http","detail":"The server answered 404 Not Found.","final_url":"ORIGIN/gone","redirects":0,"redirect_chain":[],"attempts":1,"elapsed_ms":12,"content_type":"text/html","bytes":0,"truncated":false,"checked_at":"2026-12-31T07:01:44Z"}',0,NULL,'["ok",null,200,200,"ORIGIN/gone",2729107579,null,"2026-12-31T07:01:40Z","Gone",1,0,0,null,null,"2026-12-31T07:01:40Z",false,[9,9,9,"mE9F","R6O+","",false,false,false,false],null,{"h1":[3751981041,2986140228,"Still here"]},null]');
INSERT INTO "results" VALUES(3,2,1,'{"outcome":"failed","status":500,"error":"http","detail":"The server answered 500 Internal Server Error.","final_url":"ORIGIN/flaps","redirects":0,"redirect_chain":[],"attempts":1,"elapsed_ms":10,"content_type":"text/html","bytes":0,"truncated":false,"checked_at":"2026-12-31T07:01:44Z"}',0,NULL,'["ok",null,200,200,"ORIGIN/flaps",3477596712,null,"2026-12-31T07:01:40Z","Flaps",1,0,0,null,null,"2026-12-31T07:01:40Z",false,[2,2,2,"hsUs","","",false,false,false,false],null,{"h1":[3751981041,3591424722,"Up"]},null]');
INSERT INTO "results" VALUES(4,2,0,'{"outcome":"unfinished","error":"cancelled","detail":"The run stopped before this URL had its answer.","final_url":"ORIGIN/late","redirects":0,"redirect_chain":[],"attempts":1,"elapsed_ms":0,"checked_at":"2026-12-31T07:01:48Z"}',0,NULL,'["ok",null,200,200,"ORIGIN/late",3474501803,null,"2026-12-31T07:01:40Z","Late",1,0,0,null,null,"2026-12-31T07:01:40Z",false,[6,6,6,"Kh+V","","",false,false,false,false],null,{"h1":[3751981041,1174255580,"At last"]},null]');
CREATE TABLE state (json TEXT NOT NULL);
INSERT INTO "state" VALUES('{"session": 2, "run_start": 2, "last_run_start": 1, "finished": false, "touched_at": 1798700508.0127678, "stopped_by": "deadline", "salt": "bc2504cb86d80a96", "fingerprint": "([''h1''], [], ''never'', (True, False, True), 10485760)", "columns": ["line", "url", "outcome", "status", "error", "detail", "final_url", "redirects", "redirect_chain", "attempts", "elapsed_ms", "content_type", "bytes", "truncated", "title", "checked_at", "depth", "found_on", "inlinks", "change", "previous_status", "failing_since", "h1", "verdict"], "pipeline_columns": [], "input_columns": [], "input_types": {}, "appended": {}, "rules": {"expect_url": null, "expect_status": null, "expect_text": "hello", "base": null, "fail_after": 2, "derived_columns": ["verdict"], "rows": "all", "counts_missing_anchors": false, "exclusions": []}, "fingerprint_since": 1, "run_began_at": 1798700504.1638258, "waits": {}, "portals": [], "recent_runs": [[1, 0], [2, 4]], "reported_session": 1, "label": "ORIGIN/", "save_folder": null, "definitions": [{"h1": null}], "current_definitions": 0, "reread_definitions": 0}');
CREATE INDEX lines_by_fetch ON lines (fetch);
CREATE INDEX links_by_target ON links (target);
COMMIT;
