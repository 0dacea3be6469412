BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'anyconsole','first_tables','2026-12-31 20:21:58.718144+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'anyconsole','outcomes_and_facts','2026-12-31 20:21:58.723529+00:00');
INSERT INTO "_sqlite_migrations" VALUES(3,'anyconsole','ledger_and_history','2026-12-31 20:21:58.743721+00:00');
CREATE TABLE agent_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "agent_config" VALUES('second','2');
INSERT INTO "agent_config" VALUES('first','[2,10,0.9655650916929344]');
CREATE TABLE changed_files (
        run INTEGER NOT NULL, seq INTEGER NOT NULL, section TEXT NOT NULL,
        is_doubtful INTEGER NOT NULL, workspace TEXT NOT NULL, changes TEXT NOT NULL,
        PRIMARY KEY (run, seq)
    );
INSERT INTO "changed_files" VALUES(4,4,'files',0,'/example','[["/example/note.txt",[33188,6,1798748518530083892,2148691,"6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb","",""],[33188,5,1798748568212535170,2148626,"f39592393ef0859cb196a52693d2cea00fb2df784b3c04ae54aa7cadb8e562f8","",""],""]]');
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
INSERT INTO "holds" VALUES('hold_8165cd6731','run_c5b77ff2bf1d','5','closed',1.79874856782264375687e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_85c005664f','run_c5b77ff2bf1d','6','closed',1.79874856787703394887e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_0f1f1434fd','run_e1eb3ff8af86','5','closed',1.79874856797952747348e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_06793e619e','run_e1eb3ff8af86','6','pending',1.79874856803302621841e+09,NULL,'{"effect":"config.set","reason":"approval","input":{"key":"second","value":2},"digest":"c267ef9b610e534e30c4be9897ffb906d28b0932780999872b9e7250433f7686","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"target":["key"],"wording":"Set {key}"},"note":"","spans":["notes.save"],"batch":null,"behind_masks":{}}','3fb6e56311420df3fccaf993f6b64258');
INSERT INTO "holds" VALUES('hold_0215ebfc6e','run_1e46b13dffa7','3','closed',1.79874856814637923245e+09,NULL,NULL,NULL);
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
INSERT INTO "ledger" VALUES(1,8,1.79874856787507247926e+09,1,'config.set','Set','changed','live',1,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(1,11,1.79874856792820525175e+09,1,'config.set','Set','changed','live',1,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(2,8,1.79874856803119754795e+09,1,'config.set','Set','changed','live',1,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(3,8,1.79874856808037304877e+09,0,'config.set','Set','assumed','skipped',0,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(3,11,1.79874856808183956145e+09,0,'config.set','Set','assumed','skipped',0,NULL,NULL,NULL);
INSERT INTO "ledger" VALUES(4,4,1.79874856820996212956e+09,1,'fs.write','Write','changed','live',1,'aa3200db0258513f0ab0e6927f07cf78',NULL,NULL);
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
INSERT INTO "plan_steps" VALUES(3,8,NULL,NULL,NULL,'{"digest":"91c7ddfdde3567ad01271ed810186c39402adb093665456b60d7b99d8d1d2001","action":"config.set","binding":{},"footprint":{},"duplicate_key":null}','{"seq":8,"question":{"effect":"config.set","reason":"approval","input":{"key":"first","value":[3,10,0.5667193087918363]},"digest":"91c7ddfdde3567ad01271ed810186c39402adb093665456b60d7b99d8d1d2001","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"target":["key"],"wording":"Set {key}"},"note":"","spans":["notes.save"],"batch":null,"behind_masks":{}},"after_assumed":false,"telltale":null,"follows":null,"replaces":false,"same_as":null,"can_edit":false,"edit":null,"state":null,"is_left_out":false,"spent_by":null,"duplicates":""}',NULL,NULL,NULL);
INSERT INTO "plan_steps" VALUES(3,11,NULL,NULL,NULL,'{"digest":"c267ef9b610e534e30c4be9897ffb906d28b0932780999872b9e7250433f7686","action":"config.set","binding":{},"footprint":{},"duplicate_key":null}','{"seq":11,"question":{"effect":"config.set","reason":"approval","input":{"key":"second","value":2},"digest":"c267ef9b610e534e30c4be9897ffb906d28b0932780999872b9e7250433f7686","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"target":["key"],"wording":"Set {key}"},"note":"","spans":["notes.save"],"batch":null,"behind_masks":{}},"after_assumed":true,"telltale":null,"follows":null,"replaces":false,"same_as":null,"can_edit":false,"edit":null,"state":null,"is_left_out":false,"spent_by":null,"duplicates":""}',NULL,NULL,NULL);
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
INSERT INTO "records" VALUES(1,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:9da67ca9d5b961dd97e9749986f3a6c301b962158851fa9f8fb1c4f5f5c8b8a2","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"53d201320e4957ec4d339526deb888b029eb76ca89bfa82c60fa0653c90aaf40","hashseed":"0","trace_schema":2}','{"kernel_sha256":"53d201320e4957ec4d339526deb888b029eb76ca89bfa82c60fa0653c90aaf40","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(1,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":38,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(1,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":41,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(1,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":45}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL,0);
INSERT INTO "records" VALUES(1,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":49,"durMs":1,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(1,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":50,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(1,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:20fb8d8bbb57ddaae7802769e96c3232748e457f1914d01f1c44e7309148595e","parent":null,"meta":{"t":51,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[1,10,0.5194618269077529]}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(1,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:3efe4f89e5b32eb26095f750fdc08adc7e2494957d72885d96e9cc4ae6f86b06","error":null,"meta":{"class":"mutate","mocked":false,"t":104,"durMs":0,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":1,"via":"api","who":"user","at":1798748567.824}},"span":"s1"}','{"key":"first","value":[1,10,0.5194618269077529]}','{"ok":true}',NULL,NULL,'changed','{"flags":{"key":["first",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(1,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":106,"durMs":55,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(1,10,'begin','notes.save',0,0,12,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":106,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(1,11,'effect','config.set',10,1,NULL,1,0,7,2,2,0,0,0.0,0,'{"kind":"effect","seq":11,"cell":"main","effect":"config.set","key":"sha256:a2a1bd71d26e08ede6421827cfb94fd2aef56ce2dcd4efcf3de10310c5765769","error":null,"meta":{"class":"mutate","mocked":false,"t":158,"durMs":0,"capability":"config.set","action":"config.set","title":"Set second","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":0,"via":"api","who":"user","at":1798748567.878}},"span":"s2"}','{"key":"second","value":2}','{"ok":true}',NULL,NULL,'changed','{"flags":{"key":["second",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(1,12,'end','notes.save',0,0,10,0,0,7,2,2,0,0,0.0,0,'{"kind":"span","seq":12,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":158,"durMs":52,"kind":"mutator","effects":1,"mutations":1},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(1,13,'cell','',0,0,NULL,0,0,7,2,2,0,0,0.0,0,'{"kind":"cell","seq":13,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":161,"fuel_used":7110244},"status":"ok","meta":{"t":161}}',NULL,'{"n":1,"size":10}',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:9da67ca9d5b961dd97e9749986f3a6c301b962158851fa9f8fb1c4f5f5c8b8a2","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"53d201320e4957ec4d339526deb888b029eb76ca89bfa82c60fa0653c90aaf40","hashseed":"0","trace_schema":2}','{"kernel_sha256":"53d201320e4957ec4d339526deb888b029eb76ca89bfa82c60fa0653c90aaf40","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(2,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":19,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(2,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":22,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(2,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":26}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL,0);
INSERT INTO "records" VALUES(2,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":28,"durMs":1,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(2,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":30,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(2,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:1ff0585640eb5005c6dd04ce2825f8942c4fb05217be9b1db1b1dc7729305718","parent":null,"meta":{"t":30,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[2,10,0.9655650916929344]}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:f451bd88ccd202ab1792439a8935ed008a3d11db495c630aac0238525ccf8330","error":null,"meta":{"class":"mutate","mocked":false,"t":83,"durMs":0,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":1,"via":"api","who":"user","at":1798748567.981}},"span":"s1"}','{"key":"first","value":[2,10,0.9655650916929344]}','{"ok":true}',NULL,NULL,'changed','{"flags":{"key":["first",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(2,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":84,"durMs":54,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,10,'begin','notes.save',0,0,11,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":84,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,11,'end','notes.save',0,0,10,0,1,6,1,1,0,0,0.0,0,'{"kind":"span","seq":11,"cell":"main","phase":"end","name":"notes.save","ok":false,"error":{"type":"unclosed_span","message":"the run ended first"},"meta":{"t":87,"durMs":3,"kind":"mutator","effects":0,"mutations":0},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(2,12,'cell','',0,0,NULL,0,1,6,1,1,0,0,0.0,0,'{"kind":"cell","seq":12,"cell":"main","ok":false,"error":{"type":"Parked","message":"config.set waits as hold_06793e619e"},"interrupted":true,"metrics":{"duration_ms":87,"fuel_used":6757567},"status":"parked","meta":{"t":87}}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:9da67ca9d5b961dd97e9749986f3a6c301b962158851fa9f8fb1c4f5f5c8b8a2","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"53d201320e4957ec4d339526deb888b029eb76ca89bfa82c60fa0653c90aaf40","hashseed":"0","trace_schema":2}','{"kernel_sha256":"53d201320e4957ec4d339526deb888b029eb76ca89bfa82c60fa0653c90aaf40","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(3,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":19,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(3,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":21,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(3,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":25}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL,0);
INSERT INTO "records" VALUES(3,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":28,"durMs":1,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(3,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":29,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(3,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:9357734d08684c6b8b54e86c8be04520c3ee4a8d3ccb18bcec83ccdae518832e","parent":null,"meta":{"t":30,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[3,10,0.5667193087918363]}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:a61df7f5ae742d2e372c6132cec9ec33610dfe7730b34204f91bc82ac9650678","error":null,"meta":{"class":"mutate","mocked":false,"t":30,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"assumed","assumed":true,"dryRun":true},"span":"s1"}','{"key":"first","value":[3,10,0.5667193087918363]}','{"ok":true}',NULL,NULL,'assumed','{"flags":{"key":["first",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(3,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":31,"durMs":1,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,10,'begin','notes.save',0,0,12,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":31,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,11,'effect','config.set',10,1,NULL,1,0,7,2,2,0,0,0.0,0,'{"kind":"effect","seq":11,"cell":"main","effect":"config.set","key":"sha256:a2a1bd71d26e08ede6421827cfb94fd2aef56ce2dcd4efcf3de10310c5765769","error":null,"meta":{"class":"mutate","mocked":false,"t":32,"capability":"config.set","action":"config.set","title":"Set second","titleKind":"Set","outcome":"assumed","assumed":true,"dryRun":true},"span":"s2"}','{"key":"second","value":2}','{"ok":true}',NULL,NULL,'assumed','{"flags":{"key":["second",true]},"target":["key"]}',0);
INSERT INTO "records" VALUES(3,12,'end','notes.save',0,0,10,0,0,7,2,2,0,0,0.0,0,'{"kind":"span","seq":12,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":32,"durMs":1,"kind":"mutator","effects":1,"mutations":1},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(3,13,'cell','',0,0,NULL,0,0,7,2,2,0,0,0.0,0,'{"kind":"cell","seq":13,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":34,"fuel_used":7109582},"status":"ok","meta":{"t":34}}',NULL,'{"n":3,"size":10}',NULL,NULL,NULL,NULL,0);
INSERT INTO "records" VALUES(4,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:9da67ca9d5b961dd97e9749986f3a6c301b962158851fa9f8fb1c4f5f5c8b8a2","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"53d201320e4957ec4d339526deb888b029eb76ca89bfa82c60fa0653c90aaf40","hashseed":"0","trace_schema":2}','{"kernel_sha256":"53d201320e4957ec4d339526deb888b029eb76ca89bfa82c60fa0653c90aaf40","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL,1);
INSERT INTO "records" VALUES(4,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":20,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null,"files":{"cwd":"/example","home":"/example/home","program":"/example/edit.py","umask":18}}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(4,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:500af85b119dc66a10cba85b777ba908dccf2c571dfcebd887c3aa8f88708d69","error":null,"meta":{"class":"read","mocked":false,"t":23,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"edit.py","frm":null}','{"spaceId":"local","objectId":"edit.py","marker":0,"sourceHash":"sha256:7aa5a04d23f172788d72e3e8a86658a1602637431b0d006de206e78e1fc8b3d1","source":"fs.write(\"note.txt\", \"after\")\n","cache":"miss","path":"edit.py"}',NULL,NULL,NULL,'{"housekeeping":true,"exempt":true}',1);
INSERT INTO "records" VALUES(4,4,'effect','fs.write',0,0,NULL,1,0,4,1,1,0,0,0.0,0,'{"kind":"effect","seq":4,"cell":"main","effect":"fs.write","key":"sha256:4b9e5f78b680af6721ae12ba643af13f22cccb720ee1e5a26772c8f05f8e48d6","error":null,"meta":{"class":"mutate","mocked":false,"t":116,"durMs":2,"capability":"fs.write","action":"fs.write","title":"Write note.txt","titleKind":"Write","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":1,"via":"api","who":"user","at":1798748568.148},"diff":"--- note.txt\n+++ note.txt\n@@ -1,1 +1,1 @@\n-before\n\\ No newline at end of file\n+after\n\\ No newline at end of file\n","files":[{"path":"note.txt","change":"changed"}]}}','{"path":"note.txt","content":"after","mkdirs":true}','{"path":"/example/note.txt","bytes":5,"created":false}',NULL,NULL,'changed','{"flags":{"path":["note.txt",true]},"target":["path"],"file":{"workspace":"/example","resolved":"/example/note.txt","through":[],"in_worktree":""}}',0);
INSERT INTO "records" VALUES(4,5,'cell','',0,0,NULL,0,0,4,1,1,0,0,0.0,0,'{"kind":"cell","seq":5,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":121,"fuel_used":2278697},"status":"ok","meta":{"t":121}}',NULL,'null',NULL,NULL,NULL,NULL,0);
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
INSERT INTO "runs" VALUES(1,'run_c5b77ff2bf1d','notes.py',NULL,'live',NULL,'ok',NULL,1.79874856776967191693e+09,1.79874856793101453784e+09,161,'',0.0,0,7,2,2,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_c5b77ff2bf1d","program":"notes.py","host":"anyconsole","startedAt":1798748567.769672,"seed":"96e89117a0e170543f5af733418b19ec9b30079c2f2493c8392bebbb07d24b33","args":{"n":1},"argsGiven":true,"edition":3}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":1},"args_given":true,"argv":[],"edition":3,"packages":[],"title":null,"rules":[],"policy_file":null,"grants":[],"shell":false,"files":false,"sandbox":false,"read":[],"write":[],"connect":[],"env":[],"no_snapshot":false,"mock":null,"unmatched":"fail","dry_run":false,"queue":false,"queued_keys":{},"queued_settings":{},"plan":null,"queued_by":null,"servers":{},"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',2,0,'');
INSERT INTO "runs" VALUES(2,'run_e1eb3ff8af86','notes.py',NULL,'live',NULL,'parked','Parked',1.79874856794766473772e+09,1.79874856803540468215e+09,87,'',0.0,0,6,1,1,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_e1eb3ff8af86","program":"notes.py","host":"anyconsole","startedAt":1798748567.9476647,"seed":"eba6fe94a4a2070c9181a3283778cb3cabd190ec9f644f8f08053f045568d539","args":{"n":2},"argsGiven":true,"edition":3}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":2},"args_given":true,"argv":[],"edition":3,"packages":[],"title":null,"rules":[],"policy_file":null,"grants":[],"shell":false,"files":false,"sandbox":false,"read":[],"write":[],"connect":[],"env":[],"no_snapshot":false,"mock":null,"unmatched":"fail","dry_run":false,"queue":false,"queued_keys":{},"queued_settings":{},"plan":null,"queued_by":null,"servers":{},"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',1,0,'');
INSERT INTO "runs" VALUES(3,'run_fd382b1397a9','notes.py','dry run','live',NULL,'ok',NULL,1.79874856804940938949e+09,1798748568.08431,34,'',0.0,0,7,2,2,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_fd382b1397a9","program":"notes.py","host":"anyconsole","startedAt":1798748568.0494094,"seed":"bf1993ebae05a3815e08fe3207a643e84b798f44eb5ae744ff184a326891c73a","args":{"n":3},"argsGiven":true,"edition":3}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":3},"args_given":true,"argv":[],"edition":3,"packages":[],"title":null,"rules":[],"policy_file":null,"grants":[],"shell":false,"files":false,"sandbox":false,"read":[],"write":[],"connect":[],"env":[],"no_snapshot":false,"mock":null,"unmatched":"fail","dry_run":true,"queue":false,"queued_keys":{},"queued_settings":{},"plan":null,"queued_by":null,"servers":{},"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',0,0,'');
INSERT INTO "runs" VALUES(4,'run_1e46b13dffa7','edit.py',NULL,'live',NULL,'ok',NULL,1.7987485680979790688e+09,1.79874856821966290477e+09,121,'',0.0,0,4,1,1,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_1e46b13dffa7","program":"edit.py","host":"anyconsole","startedAt":1798748568.097979,"seed":"15ac7fb8c6c256c334e946ef1e38a805e1fca84096fc258b08d8c38c878d8d78","edition":3}}','{"program":"edit.py","workspace":"/example","driver":"program","entry":"/example/edit.py","programs":null,"args":{},"args_given":false,"argv":[],"edition":3,"packages":[],"title":null,"rules":[],"policy_file":null,"grants":[],"shell":false,"files":true,"sandbox":false,"read":[],"write":[],"connect":[],"env":[],"no_snapshot":false,"mock":null,"unmatched":"fail","dry_run":false,"queue":false,"queued_keys":{},"queued_settings":{},"plan":null,"queued_by":null,"servers":{},"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',1,0,'');
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('digest_key','"5f4c9adf27db4ee68b03d5dd392f86f0a4bfb066ec07e91da53174fae999d166"');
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
CREATE INDEX waiting_duplicates ON plan_steps (json_extract(terms, '$.duplicate_key'))
    WHERE state = 'waiting';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
PRAGMA user_version = 3;
PRAGMA journal_mode = WAL;
