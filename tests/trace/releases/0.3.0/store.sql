BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'anyconsole','first_tables','2026-12-31 07:45:27.250505+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'anyconsole','outcomes_and_facts','2026-12-31 07:45:27.256877+00:00');
INSERT INTO "_sqlite_migrations" VALUES(3,'anyconsole','ledger_and_history','2026-12-31 07:45:27.277768+00:00');
CREATE TABLE agent_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "agent_config" VALUES('second','2');
INSERT INTO "agent_config" VALUES('first','[2,10,0.45718909304580313]');
CREATE TABLE changed_files (
        run INTEGER NOT NULL, seq INTEGER NOT NULL, section TEXT NOT NULL,
        is_doubtful INTEGER NOT NULL, workspace TEXT NOT NULL, changes TEXT NOT NULL,
        PRIMARY KEY (run, seq)
    );
INSERT INTO "changed_files" VALUES(4,4,'files',0,'/example','[["/example/note.txt",[33188,6,1798703127085780805,2156930,"6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb","",""],[33188,5,1798703127655763969,2156915,"f39592393ef0859cb196a52693d2cea00fb2df784b3c04ae54aa7cadb8e562f8","",""],""]]');
CREATE TABLE chunks (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
INSERT INTO "chunks" VALUES(1,X'64C51CC889385AA799EFC6B6603957C4F4E79417',X'780153CA38BC3227275F61941A0D82D154309A1146CB82D1E270B44618AD0DF1D6864A00BDCEC996');
CREATE TABLE "edits" (
   "run" INTEGER,
   "position" TEXT,
   "edit" TEXT,
   PRIMARY KEY ("run", "position")
);
CREATE TABLE file_changes (
        run INTEGER NOT NULL, seq INTEGER NOT NULL, no INTEGER NOT NULL, image TEXT,
        change TEXT NOT NULL, PRIMARY KEY (run, seq, no)
    ) WITHOUT ROWID;
CREATE TABLE file_histories (
        run INTEGER PRIMARY KEY, workspace TEXT NOT NULL, snapshot TEXT, unfinished TEXT
    );
INSERT INTO "file_histories" VALUES(4,'/example',NULL,NULL);
CREATE TABLE holds (
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL,
    position TEXT NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL,
    decision TEXT,
    question TEXT
, duplicate_key TEXT);
INSERT INTO "holds" VALUES('hold_ea14585042','run_d6e31f327749','5','closed',1.79870312733908820157e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_6416fa89da','run_d6e31f327749','6','closed',1.79870312735222864144e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_ba8750ecd3','run_892b6b821b93','5','closed',1.79870312748157954209e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_dfe1f1fd08','run_892b6b821b93','6','pending',1.79870312748862934111e+09,NULL,'{"effect":"config.set","reason":"approval","input":{"key":"second","value":2},"digest":"60045c948ffa158fe7dfa024b0981947c5ac00966818c8cf31faa5e0408c0144","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"target":["key"],"wording":"Set {key}"},"note":"","spans":["notes.save"],"batch":null,"behind_masks":{}}','3fb6e56311420df3fccaf993f6b64258');
INSERT INTO "holds" VALUES('hold_9b17e637c7','run_e337fe5b1be9','3','closed',1.79870312763959741596e+09,NULL,NULL,NULL);
CREATE TABLE issued_tokens (
        stand_in TEXT NOT NULL, run INTEGER NOT NULL, spelling TEXT NOT NULL,
        PRIMARY KEY (stand_in, run)
    );
CREATE TABLE ledger (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    is_real INTEGER NOT NULL,
    action TEXT NOT NULL,
    title_kind TEXT,
    outcome TEXT NOT NULL,
    route TEXT NOT NULL,
    is_sent INTEGER NOT NULL,
    duplicate_key TEXT,
    position TEXT,
    intent TEXT,
    PRIMARY KEY (run, seq)
) WITHOUT ROWID;
INSERT INTO "ledger" VALUES(1,8,1798703127.34595,1,'config.set','Set','changed','live',1,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(1,11,1.79870312740351080901e+09,1,'config.set','Set','changed','live',1,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(2,8,1.79870312748703956601e+09,1,'config.set','Set','changed','live',1,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(3,8,1.79870312757172822956e+09,0,'config.set','Set','assumed','skipped',0,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(3,11,1.79870312757301640507e+09,0,'config.set','Set','assumed','skipped',0,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(4,4,1.79870312765348958974e+09,1,'fs.write','Write','changed','live',1,'8bbbe3a7de7215e86e1d0ebed27e63c1',NULL,NULL);
CREATE TABLE mail (id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, item TEXT NOT NULL);
CREATE TABLE "non_upkeep" (run INTEGER, seq INTEGER, PRIMARY KEY (run, seq)) WITHOUT ROWID;
INSERT INTO "non_upkeep" VALUES(1,4);
INSERT INTO "non_upkeep" VALUES(1,7);
INSERT INTO "non_upkeep" VALUES(1,9);
INSERT INTO "non_upkeep" VALUES(1,10);
INSERT INTO "non_upkeep" VALUES(1,12);
INSERT INTO "non_upkeep" VALUES(1,13);
INSERT INTO "non_upkeep" VALUES(2,4);
INSERT INTO "non_upkeep" VALUES(2,7);
INSERT INTO "non_upkeep" VALUES(2,9);
INSERT INTO "non_upkeep" VALUES(2,10);
INSERT INTO "non_upkeep" VALUES(2,11);
INSERT INTO "non_upkeep" VALUES(2,12);
INSERT INTO "non_upkeep" VALUES(3,4);
INSERT INTO "non_upkeep" VALUES(3,7);
INSERT INTO "non_upkeep" VALUES(3,9);
INSERT INTO "non_upkeep" VALUES(3,10);
INSERT INTO "non_upkeep" VALUES(3,12);
INSERT INTO "non_upkeep" VALUES(3,13);
INSERT INTO "non_upkeep" VALUES(4,5);
CREATE TABLE "partial_outputs" (run INTEGER PRIMARY KEY, kind TEXT, text TEXT, after INTEGER);
CREATE TABLE plan_applies (
    run INTEGER NOT NULL, applied_by TEXT NOT NULL, PRIMARY KEY (run, applied_by)
);
CREATE TABLE plan_steps (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    spent_by TEXT,
    position TEXT,
    aftermath TEXT,
    terms TEXT NOT NULL,
    step TEXT NOT NULL, payload TEXT, state TEXT, edit TEXT,
    PRIMARY KEY (run, seq)
);
INSERT INTO "plan_steps" VALUES(3,8,NULL,NULL,NULL,'{"digest":"faac2a32eee462f112503f405015ae383a230df44e0a48b8d1ac3fc4ecfcbd18","action":"config.set","binding":{},"footprint":{}}','{"seq":8,"question":{"effect":"config.set","reason":"approval","input":{"key":"first","value":[3,10,0.630222701454812]},"digest":"faac2a32eee462f112503f405015ae383a230df44e0a48b8d1ac3fc4ecfcbd18","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"target":["key"],"wording":"Set {key}"},"note":"","spans":["notes.save"],"batch":null,"behind_masks":{}},"after_assumed":false,"telltale":null,"follows":null,"replaces":false,"same_as":null,"can_edit":false,"edit":null,"state":null,"is_left_out":false,"spent_by":null,"duplicates":""}',NULL,NULL,NULL);
INSERT INTO "plan_steps" VALUES(3,11,NULL,NULL,NULL,'{"digest":"60045c948ffa158fe7dfa024b0981947c5ac00966818c8cf31faa5e0408c0144","action":"config.set","binding":{},"footprint":{}}','{"seq":11,"question":{"effect":"config.set","reason":"approval","input":{"key":"second","value":2},"digest":"60045c948ffa158fe7dfa024b0981947c5ac00966818c8cf31faa5e0408c0144","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"target":["key"],"wording":"Set {key}"},"note":"","spans":["notes.save"],"batch":null,"behind_masks":{}},"after_assumed":true,"telltale":null,"follows":null,"replaces":false,"same_as":null,"can_edit":false,"edit":null,"state":null,"is_left_out":false,"spent_by":null,"duplicates":""}',NULL,NULL,NULL);
CREATE TABLE records (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    parent INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    pair INTEGER,
    is_write INTEGER NOT NULL,
    is_error INTEGER NOT NULL,
    effects INTEGER NOT NULL,
    mutations INTEGER NOT NULL,
    writes INTEGER NOT NULL,
    denied INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    cost REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    envelope TEXT NOT NULL,
    input TEXT,
    output TEXT,
    input_chunks BLOB,
    output_chunks BLOB, "outcome" TEXT, "facts" BLOB, is_upkeep INTEGER,
    PRIMARY KEY (run, seq)
) WITHOUT ROWID;
INSERT INTO "records" VALUES(1,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:33411d46f02623d738769dc3d47327d4e2a4b04b3527b2385111d7ccbccd1f68","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"084acb78eb669d8a01d71338d28b25bb63f0f862536ed04c3bd5c7d91a116b28","hashseed":"0","trace_schema":2}','{"kernel_sha256":"084acb78eb669d8a01d71338d28b25bb63f0f862536ed04c3bd5c7d91a116b28","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(1,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":29,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(1,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":32,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(1,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":36}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL,0);
INSERT INTO "records" VALUES(1,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":41,"durMs":3,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(1,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":42,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(1,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6ba6452fcab393b06fe626462fc5468e4b8ec67bffe479f1a9651a6021a561e2","parent":null,"meta":{"t":43,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[1,10,0.7948730624957511]}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(1,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:13e86ff70393bda2af7c7aebd46c64a96ef37c0592612eca61e3166facb32326","error":null,"meta":{"class":"mutate","mocked":false,"t":50,"durMs":0,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":3,"via":"api","who":"user","at":1798703127.342}},"span":"s1"}','{"key":"first","value":[1,10,0.7948730624957511]}','{"ok":true}',NULL,NULL,'changed','{"flags":{"key":["first",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(1,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":51,"durMs":8,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(1,10,'begin','notes.save',0,0,12,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":52,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(1,11,'effect','config.set',10,1,NULL,1,0,7,2,2,0,0,0.0,0,'{"kind":"effect","seq":11,"cell":"main","effect":"config.set","key":"sha256:a2a1bd71d26e08ede6421827cfb94fd2aef56ce2dcd4efcf3de10310c5765769","error":null,"meta":{"class":"mutate","mocked":false,"t":108,"durMs":0,"capability":"config.set","action":"config.set","title":"Set second","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":0,"via":"api","who":"user","at":1798703127.353}},"span":"s2"}','{"key":"second","value":2}','{"ok":true}',NULL,NULL,'changed','{"flags":{"key":["second",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(1,12,'end','notes.save',0,0,10,0,0,7,2,2,0,0,0.0,0,'{"kind":"span","seq":12,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":108,"durMs":56,"kind":"mutator","effects":1,"mutations":1},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(1,13,'cell','',0,0,NULL,0,0,7,2,2,0,0,0.0,0,'{"kind":"cell","seq":13,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":120,"fuel_used":7098242},"status":"ok","meta":{"t":120}}',NULL,'{"n":1,"size":10}',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:33411d46f02623d738769dc3d47327d4e2a4b04b3527b2385111d7ccbccd1f68","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"084acb78eb669d8a01d71338d28b25bb63f0f862536ed04c3bd5c7d91a116b28","hashseed":"0","trace_schema":2}','{"kernel_sha256":"084acb78eb669d8a01d71338d28b25bb63f0f862536ed04c3bd5c7d91a116b28","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(2,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":26,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(2,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":32,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(2,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":41}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL,0);
INSERT INTO "records" VALUES(2,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":46,"durMs":4,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(2,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":47,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(2,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:7eecf865e6b35006150a02a32b09838e6ee4321ec53fcbcd54a267a9b5189267","parent":null,"meta":{"t":48,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[2,10,0.45718909304580313]}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:824f061d94b274889dc388f726cfbf880b3be95647577bab0a45b194ebf1d93f","error":null,"meta":{"class":"mutate","mocked":false,"t":54,"durMs":0,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":4,"via":"api","who":"user","at":1798703127.486}},"span":"s1"}','{"key":"first","value":[2,10,0.45718909304580313]}','{"ok":true}',NULL,NULL,'changed','{"flags":{"key":["first",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(2,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":55,"durMs":7,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,10,'begin','notes.save',0,0,11,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":55,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,11,'end','notes.save',0,0,10,0,1,6,1,1,0,0,0.0,0,'{"kind":"span","seq":11,"cell":"main","phase":"end","name":"notes.save","ok":false,"error":{"type":"unclosed_span","message":"the run ended first"},"meta":{"t":58,"durMs":3,"kind":"mutator","effects":0,"mutations":0},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,12,'cell','',0,0,NULL,0,1,6,1,1,0,0,0.0,0,'{"kind":"cell","seq":12,"cell":"main","ok":false,"error":{"type":"Parked","message":"config.set waits as hold_dfe1f1fd08"},"interrupted":true,"metrics":{"duration_ms":63,"fuel_used":6749852},"status":"parked","meta":{"t":63}}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:33411d46f02623d738769dc3d47327d4e2a4b04b3527b2385111d7ccbccd1f68","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"084acb78eb669d8a01d71338d28b25bb63f0f862536ed04c3bd5c7d91a116b28","hashseed":"0","trace_schema":2}','{"kernel_sha256":"084acb78eb669d8a01d71338d28b25bb63f0f862536ed04c3bd5c7d91a116b28","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(3,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":35,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(3,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":43,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(3,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":52}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL,0);
INSERT INTO "records" VALUES(3,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":55,"durMs":2,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(3,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":56,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(3,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:ea3f7506e63bd9ad2a9977ff51e063de298cce06842b2d8b5212886eccbdc26f","parent":null,"meta":{"t":56,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[3,10,0.630222701454812]}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:918ebc3891fd7927b52d78b47ea1cee5b22126b05c34c7b7307986b744a89384","error":null,"meta":{"class":"mutate","mocked":false,"t":57,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"assumed","assumed":true,"dryRun":true},"span":"s1"}','{"key":"first","value":[3,10,0.630222701454812]}','{"ok":true}',NULL,NULL,'assumed','{"flags":{"key":["first",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(3,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":58,"durMs":2,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,10,'begin','notes.save',0,0,12,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":58,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,11,'effect','config.set',10,1,NULL,1,0,7,2,2,0,0,0.0,0,'{"kind":"effect","seq":11,"cell":"main","effect":"config.set","key":"sha256:a2a1bd71d26e08ede6421827cfb94fd2aef56ce2dcd4efcf3de10310c5765769","error":null,"meta":{"class":"mutate","mocked":false,"t":59,"capability":"config.set","action":"config.set","title":"Set second","titleKind":"Set","outcome":"assumed","assumed":true,"dryRun":true},"span":"s2"}','{"key":"second","value":2}','{"ok":true}',NULL,NULL,'assumed','{"flags":{"key":["second",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(3,12,'end','notes.save',0,0,10,0,0,7,2,2,0,0,0.0,0,'{"kind":"span","seq":12,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":59,"durMs":1,"kind":"mutator","effects":1,"mutations":1},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,13,'cell','',0,0,NULL,0,0,7,2,2,0,0,0.0,0,'{"kind":"cell","seq":13,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":63,"fuel_used":7096264},"status":"ok","meta":{"t":63}}',NULL,'{"n":3,"size":10}',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(4,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:33411d46f02623d738769dc3d47327d4e2a4b04b3527b2385111d7ccbccd1f68","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"084acb78eb669d8a01d71338d28b25bb63f0f862536ed04c3bd5c7d91a116b28","hashseed":"0","trace_schema":2}','{"kernel_sha256":"084acb78eb669d8a01d71338d28b25bb63f0f862536ed04c3bd5c7d91a116b28","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(4,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":17,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null,"files":{"cwd":"/example","home":"/example/home","program":"/example/edit.py","umask":18}}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(4,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:500af85b119dc66a10cba85b777ba908dccf2c571dfcebd887c3aa8f88708d69","error":null,"meta":{"class":"read","mocked":false,"t":20,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"edit.py","frm":null}','{"spaceId":"local","objectId":"edit.py","marker":0,"sourceHash":"sha256:7aa5a04d23f172788d72e3e8a86658a1602637431b0d006de206e78e1fc8b3d1","source":"fs.write(\"note.txt\", \"after\")\n","cache":"miss","path":"edit.py"}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(4,4,'effect','fs.write',0,0,NULL,1,0,4,1,1,0,0,0.0,0,'{"kind":"effect","seq":4,"cell":"main","effect":"fs.write","key":"sha256:4b9e5f78b680af6721ae12ba643af13f22cccb720ee1e5a26772c8f05f8e48d6","error":null,"meta":{"class":"mutate","mocked":false,"t":58,"durMs":2,"capability":"fs.write","action":"fs.write","title":"Write note.txt","titleKind":"Write","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":1,"via":"api","who":"user","at":1798703127.641},"diff":"--- note.txt\n+++ note.txt\n@@ -1,1 +1,1 @@\n-before\n\\ No newline at end of file\n+after\n\\ No newline at end of file\n","files":[{"path":"note.txt","change":"changed"}]}}','{"path":"note.txt","content":"after","mkdirs":true}','{"path":"/example/note.txt","bytes":5,"created":false}',NULL,NULL,'changed','{"flags":{"path":["note.txt",true]},"target":["path"],"file":{"workspace":"/example","resolved":"/example/note.txt","through":[],"in_worktree":""}}',0);
INSERT INTO "records" VALUES(4,5,'cell','',0,0,NULL,0,0,4,1,1,0,0,0.0,0,'{"kind":"cell","seq":5,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":73,"fuel_used":2237066},"status":"ok","meta":{"t":73}}',NULL,'null',NULL,NULL,NULL,NULL,0);
CREATE TABLE run_blobs (
    run INTEGER NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (run, hash)
) WITHOUT ROWID;
INSERT INTO "run_blobs" VALUES(1,'sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d');
INSERT INTO "run_blobs" VALUES(2,'sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d');
INSERT INTO "run_blobs" VALUES(3,'sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d');
CREATE TABLE run_chunks (
    run INTEGER NOT NULL, chunk INTEGER NOT NULL, PRIMARY KEY (run, chunk)
) WITHOUT ROWID;
INSERT INTO "run_chunks" VALUES(1,1);
INSERT INTO "run_chunks" VALUES(2,1);
INSERT INTO "run_chunks" VALUES(3,1);
CREATE TABLE run_rules (run TEXT NOT NULL, rule TEXT NOT NULL);
CREATE TABLE runs (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    program TEXT NOT NULL,
    title TEXT,
    origin TEXT NOT NULL,
    parent TEXT,
    status TEXT NOT NULL,
    error_type TEXT,
    started_at REAL NOT NULL,
    ended_at REAL,
    duration_ms INTEGER NOT NULL DEFAULT 0,
    status_line TEXT NOT NULL DEFAULT '',
    status_at REAL NOT NULL DEFAULT 0,
    stop_requested INTEGER NOT NULL DEFAULT 0,
    effects INTEGER NOT NULL DEFAULT 0,
    mutations INTEGER NOT NULL DEFAULT 0,
    writes INTEGER NOT NULL DEFAULT 0,
    denied INTEGER NOT NULL DEFAULT 0,
    errors INTEGER NOT NULL DEFAULT 0,
    cost REAL NOT NULL DEFAULT 0,
    unpriced INTEGER NOT NULL DEFAULT 0,
    header TEXT NOT NULL,
    options TEXT
, sent INTEGER NOT NULL DEFAULT 0, open_intents INTEGER NOT NULL DEFAULT 0, hidden_variables TEXT NOT NULL DEFAULT '');
INSERT INTO "runs" VALUES(1,'run_d6e31f327749','notes.py',NULL,'live',NULL,'ok',NULL,1.79870312729519653315e+09,1.79870312741623067853e+09,120,'',0.0,0,7,2,2,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_d6e31f327749","program":"notes.py","host":"anyconsole","startedAt":1798703127.2951965,"seed":"a3d0c2f3f5d04ebf323d15443eebbfb2de0bbf76aa1ee44df4f12925a7f9aa1e","args":{"n":1},"argsGiven":true,"edition":3}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":1},"args_given":true,"argv":[],"edition":3,"packages":[],"title":null,"rules":[],"policy_file":null,"grants":[],"shell":false,"files":false,"sandbox":false,"read":[],"write":[],"connect":[],"env":[],"no_snapshot":false,"mock":null,"unmatched":"fail","dry_run":false,"queue":false,"queued_keys":{},"plan":null,"queued_by":null,"servers":{},"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',2,0,'');
INSERT INTO "runs" VALUES(2,'run_892b6b821b93','notes.py',NULL,'live',NULL,'parked','Parked',1.79870312743241953846e+09,1.79870312749603557581e+09,63,'',0.0,0,6,1,1,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_892b6b821b93","program":"notes.py","host":"anyconsole","startedAt":1798703127.4324195,"seed":"80e41311f2e773a890094bdafc80a7f6a6c0d8035fd07697ae92babf5ee36e67","args":{"n":2},"argsGiven":true,"edition":3}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":2},"args_given":true,"argv":[],"edition":3,"packages":[],"title":null,"rules":[],"policy_file":null,"grants":[],"shell":false,"files":false,"sandbox":false,"read":[],"write":[],"connect":[],"env":[],"no_snapshot":false,"mock":null,"unmatched":"fail","dry_run":false,"queue":false,"queued_keys":{},"plan":null,"queued_by":null,"servers":{},"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',1,0,'');
INSERT INTO "runs" VALUES(3,'run_a737e822cb25','notes.py','dry run','live',NULL,'ok',NULL,1.79870312751375412943e+09,1.79870312757731151578e+09,63,'',0.0,0,7,2,2,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_a737e822cb25","program":"notes.py","host":"anyconsole","startedAt":1798703127.5137541,"seed":"9765cf27e87393e6613c48eade05b9104fc4633037fb20e147e875df2415de3b","args":{"n":3},"argsGiven":true,"edition":3}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":3},"args_given":true,"argv":[],"edition":3,"packages":[],"title":null,"rules":[],"policy_file":null,"grants":[],"shell":false,"files":false,"sandbox":false,"read":[],"write":[],"connect":[],"env":[],"no_snapshot":false,"mock":null,"unmatched":"fail","dry_run":true,"queue":false,"queued_keys":{},"plan":null,"queued_by":null,"servers":{},"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',0,0,'');
INSERT INTO "runs" VALUES(4,'run_e337fe5b1be9','edit.py',NULL,'live',NULL,'ok',NULL,1.79870312760117077822e+09,1.79870312767440509796e+09,73,'',0.0,0,4,1,1,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_e337fe5b1be9","program":"edit.py","host":"anyconsole","startedAt":1798703127.6011708,"seed":"55cd7ec06d7db22100e2e7144c80f7674f9b67f2b363405d2c297ffd80f0c6a3","edition":3}}','{"program":"edit.py","workspace":"/example","driver":"program","entry":"/example/edit.py","programs":null,"args":{},"args_given":false,"argv":[],"edition":3,"packages":[],"title":null,"rules":[],"policy_file":null,"grants":[],"shell":false,"files":true,"sandbox":false,"read":[],"write":[],"connect":[],"env":[],"no_snapshot":false,"mock":null,"unmatched":"fail","dry_run":false,"queue":false,"queued_keys":{},"plan":null,"queued_by":null,"servers":{},"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',1,0,'');
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('digest_key','"4b1107c1929f4ea0e900407e680448d70367e5f557e1ac16fa1dc65e27dbbbb1"');
CREATE TABLE "unlisted_runs" (run INTEGER PRIMARY KEY);
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX runs_by_start ON runs (started_at);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_program ON runs (program);
CREATE INDEX runs_by_duration ON runs (duration_ms);
CREATE INDEX runs_by_effects ON runs (effects);
CREATE INDEX runs_by_cost ON runs (cost);
CREATE INDEX errors ON records (run, seq) WHERE is_error;
CREATE INDEX spans ON records (run, name, seq) WHERE kind = 'begin';
CREATE INDEX open_holds ON holds (state, run);
CREATE INDEX rules_by_run ON run_rules (run);
CREATE INDEX replays ON runs (parent, status) WHERE origin = 'replay';
CREATE INDEX ledger_by_time ON ledger (at) WHERE is_real AND intent IS NULL;
CREATE INDEX ledger_duplicates ON ledger (duplicate_key)
    WHERE duplicate_key NOT NULL AND intent IS NULL;
CREATE INDEX runs_with_open_intents ON runs (open_intents) WHERE open_intents > 0;
CREATE INDEX runs_by_sent ON runs (sent);
CREATE INDEX duplicate_holds ON holds (duplicate_key, run) WHERE duplicate_key NOT NULL;
CREATE INDEX waiting_steps ON plan_steps (run) WHERE state = 'waiting';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
PRAGMA user_version = 3;
PRAGMA journal_mode = WAL;
