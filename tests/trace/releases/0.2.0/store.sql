BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'anyconsole','first_tables','2026-12-26 11:22:46.190356+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'anyconsole','outcomes_and_facts','2026-12-26 11:22:46.204106+00:00');
CREATE TABLE agent_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "agent_config" VALUES('second','2');
INSERT INTO "agent_config" VALUES('first','[2,10,0.08543225323386694]');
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
INSERT INTO "file_changes" VALUES(4,4,0,'sha256:6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb','{"path":"/example/note.txt","before":{"kind":"file","mode":420,"digest":"sha256:6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb"},"after":{"kind":"file","mode":420,"digest":"sha256:f39592393ef0859cb196a52693d2cea00fb2df784b3c04ae54aa7cadb8e562f8"},"image":"sha256:6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb"}');
CREATE TABLE glimpses (run INTEGER PRIMARY KEY, kind TEXT, text TEXT, after INTEGER);
CREATE TABLE holds (
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL,
    position TEXT NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL,
    decision TEXT,
    question TEXT
, twin_key TEXT);
INSERT INTO "holds" VALUES('hold_79d0f7af55','run_cc9eb8e56582','5','closed',1.79828416658139252667e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_9138ee6aa6','run_cc9eb8e56582','6','closed',1.79828416660082840913e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_2020c67b5c','run_0b5552007a34','5','closed',1.798284166839827776e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_ca747bc2e4','run_0b5552007a34','6','pending',1.79828416690282773975e+09,NULL,'{"effect":"config.set","reason":"approval","input":{"key":"second","value":2},"digest":"8111a163ea0075efb63b784dcfc7b90c442f30cdac628f93db163b64859d6f37","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null},"note":"","spans":["notes.save"],"batch":null}','3fb6e56311420df3fccaf993f6b64258');
INSERT INTO "holds" VALUES('hold_ea0c3fe495','run_d79fd0544421','3','closed',1.79828416748386645321e+09,NULL,NULL,NULL);
CREATE TABLE intents (
    run INTEGER NOT NULL, position TEXT NOT NULL, intent TEXT NOT NULL, PRIMARY KEY (run, position)
) WITHOUT ROWID;
CREATE TABLE mail (id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, item TEXT NOT NULL);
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
    step TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);
INSERT INTO "plan_steps" VALUES(3,8,NULL,NULL,NULL,'{"digest":"abcfa30ef2b0f1b84518b0571cbba48d2f1eedbdc13ab15b864129595b29f870","action":"config.set","binding":{},"footprint":{}}','{"seq":8,"question":{"effect":"config.set","reason":"approval","input":{"key":"first","value":[3,10,0.9916995428963047]},"digest":"abcfa30ef2b0f1b84518b0571cbba48d2f1eedbdc13ab15b864129595b29f870","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null},"note":"","spans":["notes.save"],"batch":null},"after_assumed":false,"telltale":null,"follows":null,"replaces":false,"spent_by":null,"twins":""}');
INSERT INTO "plan_steps" VALUES(3,11,NULL,NULL,NULL,'{"digest":"8111a163ea0075efb63b784dcfc7b90c442f30cdac628f93db163b64859d6f37","action":"config.set","binding":{},"footprint":{}}','{"seq":11,"question":{"effect":"config.set","reason":"approval","input":{"key":"second","value":2},"digest":"8111a163ea0075efb63b784dcfc7b90c442f30cdac628f93db163b64859d6f37","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null},"note":"","spans":["notes.save"],"batch":null},"after_assumed":true,"telltale":null,"follows":null,"replaces":false,"spent_by":null,"twins":""}');
CREATE TABLE real_writes (
        at REAL NOT NULL, run INTEGER NOT NULL, seq INTEGER NOT NULL, action TEXT NOT NULL,
        PRIMARY KEY (at, run, seq)
    ) WITHOUT ROWID;
INSERT INTO "real_writes" VALUES(1.79828416659156560897e+09,1,8,'config.set');
INSERT INTO "real_writes" VALUES(1.79828416665156555175e+09,1,11,'config.set');
INSERT INTO "real_writes" VALUES(1.79828416690057897565e+09,2,8,'config.set');
INSERT INTO "real_writes" VALUES(1.79828416756243801124e+09,4,4,'fs.write');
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
    output_chunks BLOB, "outcome" TEXT, "facts" BLOB,
    PRIMARY KEY (run, seq)
) WITHOUT ROWID;
INSERT INTO "records" VALUES(1,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:6aa7ad4588118b6b61bccabab9a4e7a6115575c9ff68edcaa70e4f9d8a56a056","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"df4835597e09d83b19580cc57814d67b9b01baf57620a1e56647aa972d2d60a7","hashseed":"0","trace_schema":2}','{"kernel_sha256":"df4835597e09d83b19580cc57814d67b9b01baf57620a1e56647aa972d2d60a7","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":52,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"action":"runtime.get","mutates":false,"capability":"runtime.get","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(1,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":67,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"action":"module.resolve","mutates":false,"capability":"module.resolve","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(1,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":87}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL);
INSERT INTO "records" VALUES(1,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":106,"durMs":9,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":107,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:d89defe344193ffff9f98beb41a11198c83ebbe5416a6b8597e360ad07768546","parent":null,"meta":{"t":117,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[1,10,0.018750305213876106]}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:0154f0bdb8e3ef67f96acc9fbcb1af4419aeee1ecbdd1732e1e07924f10ec4fe","error":null,"meta":{"class":"mutate","mocked":false,"t":129,"durMs":0,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":9,"via":"api","who":"user","at":1798284166.591}},"span":"s1"}','{"key":"first","value":[1,10,0.018750305213876106]}','{"ok":true}',NULL,NULL,'changed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(1,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":131,"durMs":14,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,10,'begin','notes.save',0,0,12,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":132,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,11,'effect','config.set',10,1,NULL,1,0,7,2,2,0,0,0.0,0,'{"kind":"effect","seq":11,"cell":"main","effect":"config.set","key":"sha256:a2a1bd71d26e08ede6421827cfb94fd2aef56ce2dcd4efcf3de10310c5765769","error":null,"meta":{"class":"mutate","mocked":false,"t":189,"durMs":0,"capability":"config.set","action":"config.set","title":"Set second","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":0,"via":"api","who":"user","at":1798284166.602}},"span":"s2"}','{"key":"second","value":2}','{"ok":true}',NULL,NULL,'changed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(1,12,'end','notes.save',0,0,10,0,0,7,2,2,0,0,0.0,0,'{"kind":"span","seq":12,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":189,"durMs":57,"kind":"mutator","effects":1,"mutations":1},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,13,'cell','',0,0,NULL,0,0,7,2,2,0,0,0.0,0,'{"kind":"cell","seq":13,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":192,"fuel_used":6928065},"status":"ok","meta":{"t":192}}',NULL,'{"n":1,"size":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:6aa7ad4588118b6b61bccabab9a4e7a6115575c9ff68edcaa70e4f9d8a56a056","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"df4835597e09d83b19580cc57814d67b9b01baf57620a1e56647aa972d2d60a7","hashseed":"0","trace_schema":2}','{"kernel_sha256":"df4835597e09d83b19580cc57814d67b9b01baf57620a1e56647aa972d2d60a7","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":54,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"action":"runtime.get","mutates":false,"capability":"runtime.get","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(2,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":72,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"action":"module.resolve","mutates":false,"capability":"module.resolve","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(2,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":87}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL);
INSERT INTO "records" VALUES(2,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":107,"durMs":13,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":109,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:b0d8c21a26248ac2bded1329426a1547b5e48bf4d29d98b08ed2c089bf7ff72a","parent":null,"meta":{"t":110,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[2,10,0.08543225323386694]}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:c66c9b764c5570c50fd4bc8c062d1065dd0cd7d0809576efd883342abc47eced","error":null,"meta":{"class":"mutate","mocked":false,"t":172,"durMs":0,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":9,"via":"api","who":"user","at":1798284166.85}},"span":"s1"}','{"key":"first","value":[2,10,0.08543225323386694]}','{"ok":true}',NULL,NULL,'changed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(2,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":173,"durMs":63,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,10,'begin','notes.save',0,0,11,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":173,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,11,'end','notes.save',0,0,10,0,1,6,1,1,0,0,0.0,0,'{"kind":"span","seq":11,"cell":"main","phase":"end","name":"notes.save","ok":false,"error":{"type":"unclosed_span","message":"the run ended first"},"meta":{"t":181,"durMs":8,"kind":"mutator","effects":0,"mutations":0},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,12,'cell','',0,0,NULL,0,1,6,1,1,0,0,0.0,0,'{"kind":"cell","seq":12,"cell":"main","ok":false,"error":{"type":"Parked","message":"config.set waits as hold_ca747bc2e4"},"interrupted":true,"metrics":{"duration_ms":181,"fuel_used":6624090},"status":"parked","meta":{"t":181}}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:6aa7ad4588118b6b61bccabab9a4e7a6115575c9ff68edcaa70e4f9d8a56a056","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"df4835597e09d83b19580cc57814d67b9b01baf57620a1e56647aa972d2d60a7","hashseed":"0","trace_schema":2}','{"kernel_sha256":"df4835597e09d83b19580cc57814d67b9b01baf57620a1e56647aa972d2d60a7","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":126,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"action":"runtime.get","mutates":false,"capability":"runtime.get","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(3,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":163,"durMs":12,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"action":"module.resolve","mutates":false,"capability":"module.resolve","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(3,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":191}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL);
INSERT INTO "records" VALUES(3,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":227,"durMs":34,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":239,"durMs":11,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:493dbbb66cbdc9bd2bde1f3d8f8403f11ba5d8a5e270d3f4cb828961237dac6c","parent":null,"meta":{"t":240,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[3,10,0.9916995428963047]}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:517204e8d56fc739a1fdc427edfb2f1d274bdec7f8a8e1e5e35bbdd284a6c6e7","error":null,"meta":{"class":"mutate","mocked":false,"t":241,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"assumed","assumed":true,"dryRun":true},"span":"s1"}','{"key":"first","value":[3,10,0.9916995428963047]}','{"ok":true}',NULL,NULL,'assumed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(3,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":242,"durMs":2,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,10,'begin','notes.save',0,0,12,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":242,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,11,'effect','config.set',10,1,NULL,1,0,7,2,2,0,0,0.0,0,'{"kind":"effect","seq":11,"cell":"main","effect":"config.set","key":"sha256:a2a1bd71d26e08ede6421827cfb94fd2aef56ce2dcd4efcf3de10310c5765769","error":null,"meta":{"class":"mutate","mocked":false,"t":243,"capability":"config.set","action":"config.set","title":"Set second","titleKind":"Set","outcome":"assumed","assumed":true,"dryRun":true},"span":"s2"}','{"key":"second","value":2}','{"ok":true}',NULL,NULL,'assumed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(3,12,'end','notes.save',0,0,10,0,0,7,2,2,0,0,0.0,0,'{"kind":"span","seq":12,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":252,"durMs":10,"kind":"mutator","effects":1,"mutations":1},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,13,'cell','',0,0,NULL,0,0,7,2,2,0,0,0.0,0,'{"kind":"cell","seq":13,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":261,"fuel_used":6926123},"status":"ok","meta":{"t":261}}',NULL,'{"n":3,"size":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(4,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:6aa7ad4588118b6b61bccabab9a4e7a6115575c9ff68edcaa70e4f9d8a56a056","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"df4835597e09d83b19580cc57814d67b9b01baf57620a1e56647aa972d2d60a7","hashseed":"0","trace_schema":2}','{"kernel_sha256":"df4835597e09d83b19580cc57814d67b9b01baf57620a1e56647aa972d2d60a7","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(4,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":113,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null,"files":{"cwd":"/example","home":"/example/home","program":"/example/edit.py"}}',NULL,NULL,NULL,'{"action":"runtime.get","mutates":false,"capability":"runtime.get","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(4,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:500af85b119dc66a10cba85b777ba908dccf2c571dfcebd887c3aa8f88708d69","error":null,"meta":{"class":"read","mocked":false,"t":129,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"edit.py","frm":null}','{"spaceId":"local","objectId":"edit.py","marker":0,"sourceHash":"sha256:7aa5a04d23f172788d72e3e8a86658a1602637431b0d006de206e78e1fc8b3d1","source":"fs.write(\"note.txt\", \"after\")\n","cache":"miss","path":"edit.py"}',NULL,NULL,NULL,'{"action":"module.resolve","mutates":false,"capability":"module.resolve","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(4,4,'effect','fs.write',0,0,NULL,1,0,4,1,1,0,0,0.0,0,'{"kind":"effect","seq":4,"cell":"main","effect":"fs.write","key":"sha256:4b9e5f78b680af6721ae12ba643af13f22cccb720ee1e5a26772c8f05f8e48d6","error":null,"meta":{"class":"mutate","mocked":false,"t":233,"durMs":58,"capability":"fs.write","action":"fs.write","title":"Write note.txt","titleKind":"Write","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":6,"via":"api","who":"user","at":1798284167.491},"diff":"--- note.txt\n+++ note.txt\n@@ -1,1 +1,1 @@\n-before\n\\ No newline at end of file\n+after\n\\ No newline at end of file\n"}}','{"path":"note.txt","content":"after","mkdirs":true}','{"path":"/example/note.txt","bytes":5,"created":false}',NULL,NULL,'changed','{"action":"fs.write","mutates":true,"capability":"fs.write","flags":{"path":["note.txt",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["path"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":{"workspace":"/example","resolved":"/example/note.txt","through":[]}}');
INSERT INTO "records" VALUES(4,5,'cell','',0,0,NULL,0,0,4,1,1,0,0,0.0,0,'{"kind":"cell","seq":5,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":241,"fuel_used":1885680},"status":"ok","meta":{"t":241}}',NULL,'null',NULL,NULL,NULL,NULL);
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
, unsent INTEGER NOT NULL DEFAULT 0, sent INTEGER AS (max(0, writes - unsent)));
INSERT INTO "runs" VALUES(1,'run_cc9eb8e56582','notes.py',NULL,'live',NULL,'ok',NULL,1.79828416646256566049e+09,1.7982841666553304195e+09,192,'',0.0,0,7,2,2,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_cc9eb8e56582","program":"notes.py","host":"anyconsole","startedAt":1798284166.4625657,"seed":"3c98c7df0bad00efa5be69acecd76aab301427b1326b3e52ecad6c7e702093d3","args":{"n":1},"argsGiven":true,"edition":2}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":1},"args_given":true,"argv":[],"edition":2,"packages":[],"title":null,"rules":[],"grants":[],"shell":false,"files":false,"mock":null,"unmatched":"fail","dry_run":false,"plan":null,"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',0);
INSERT INTO "runs" VALUES(2,'run_0b5552007a34','notes.py',NULL,'live',NULL,'parked','Parked',1.79828416672857904429e+09,1.79828416691049790387e+09,181,'',0.0,0,6,1,1,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_0b5552007a34","program":"notes.py","host":"anyconsole","startedAt":1798284166.728579,"seed":"04077604730867a0bc60b97a3e0c577ae2df8e37303cb7e82d59d6215d1255bf","args":{"n":2},"argsGiven":true,"edition":2}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":2},"args_given":true,"argv":[],"edition":2,"packages":[],"title":null,"rules":[],"grants":[],"shell":false,"files":false,"mock":null,"unmatched":"fail","dry_run":false,"plan":null,"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',0);
INSERT INTO "runs" VALUES(3,'run_597ecac1ab9c','notes.py','dry run','live',NULL,'ok',NULL,1.79828416699306917192e+09,1.79828416725448393814e+09,261,'',0.0,0,7,2,2,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_597ecac1ab9c","program":"notes.py","host":"anyconsole","startedAt":1798284166.9930692,"seed":"66ceb9780ae0b96765b32df59c6b77b4ead5dc55ed75f48f5caf20f23cdb170c","args":{"n":3},"argsGiven":true,"edition":2}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":3},"args_given":true,"argv":[],"edition":2,"packages":[],"title":null,"rules":[],"grants":[],"shell":false,"files":false,"mock":null,"unmatched":"fail","dry_run":true,"plan":null,"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',2);
INSERT INTO "runs" VALUES(4,'run_d79fd0544421','edit.py',NULL,'live',NULL,'ok',NULL,1.79828416732943797114e+09,1.79828416757120442392e+09,241,'',0.0,0,4,1,1,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_d79fd0544421","program":"edit.py","host":"anyconsole","startedAt":1798284167.329438,"seed":"1f06ff79ba1886e94d4840ce099a6493725082c4b4401dd743a14e576c6ad660","edition":2}}','{"program":"edit.py","workspace":"/example","driver":"program","entry":"/example/edit.py","programs":null,"args":{},"args_given":false,"argv":[],"edition":2,"packages":[],"title":null,"rules":[],"grants":[],"shell":false,"files":true,"mock":null,"unmatched":"fail","dry_run":false,"plan":null,"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',0);
CREATE TABLE sent_writes (
    twin_key TEXT NOT NULL,
    run INTEGER NOT NULL,
    position TEXT NOT NULL,
    seq INTEGER,
    outcome TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (twin_key, run, position)
) WITHOUT ROWID;
INSERT INTO "sent_writes" VALUES('37fce1b3b763bfed26d73843aba75a48',4,'3',4,'changed',1.79828416756343722341e+09);
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('digest_key','"42eecf15a6e70bbe3d175fd9a30d83f4880f0e5e0b686e8694dfa29f1cc7b32c"');
CREATE TABLE story (run INTEGER, seq INTEGER, PRIMARY KEY (run, seq)) WITHOUT ROWID;
INSERT INTO "story" VALUES(1,4);
INSERT INTO "story" VALUES(1,7);
INSERT INTO "story" VALUES(1,8);
INSERT INTO "story" VALUES(1,9);
INSERT INTO "story" VALUES(1,10);
INSERT INTO "story" VALUES(1,11);
INSERT INTO "story" VALUES(1,12);
INSERT INTO "story" VALUES(1,13);
INSERT INTO "story" VALUES(2,4);
INSERT INTO "story" VALUES(2,7);
INSERT INTO "story" VALUES(2,8);
INSERT INTO "story" VALUES(2,9);
INSERT INTO "story" VALUES(2,10);
INSERT INTO "story" VALUES(2,11);
INSERT INTO "story" VALUES(2,12);
INSERT INTO "story" VALUES(3,4);
INSERT INTO "story" VALUES(3,7);
INSERT INTO "story" VALUES(3,8);
INSERT INTO "story" VALUES(3,9);
INSERT INTO "story" VALUES(3,10);
INSERT INTO "story" VALUES(3,11);
INSERT INTO "story" VALUES(3,12);
INSERT INTO "story" VALUES(3,13);
INSERT INTO "story" VALUES(4,4);
INSERT INTO "story" VALUES(4,5);
CREATE TABLE untold_runs (run INTEGER PRIMARY KEY);
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX runs_by_start ON runs (started_at);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_program ON runs (program);
CREATE INDEX runs_by_duration ON runs (duration_ms);
CREATE INDEX runs_by_effects ON runs (effects);
CREATE INDEX runs_by_cost ON runs (cost);
CREATE INDEX writes ON records (run, seq) WHERE is_write;
CREATE INDEX errors ON records (run, seq) WHERE is_error;
CREATE INDEX spans ON records (run, name, seq) WHERE kind = 'begin';
CREATE INDEX open_holds ON holds (state, run);
CREATE INDEX rules_by_run ON run_rules (run);
CREATE INDEX twin_holds ON holds (twin_key, run) WHERE twin_key IS NOT NULL
;
CREATE INDEX real_writes_by_run ON real_writes (run, at, seq);
CREATE TRIGGER note_real_write AFTER INSERT ON records WHEN new.is_write BEGIN 
INSERT OR REPLACE INTO real_writes
SELECT started_at + coalesce(json_extract(new.envelope, '$.meta.t'), 0) / 1000.0, no,
    new.seq, coalesce(json_extract(new.envelope, '$.meta.action'), new.name)
FROM runs WHERE no = new.run AND new.is_write AND origin IN ('live', 'fork')
    AND NOT coalesce(json_extract(options, '$.dry_run'), 0)
    AND NOT coalesce(json_extract(new.envelope, '$.meta.mocked'), 0)
    AND json_extract(new.envelope, '$.error.type') IS NOT 'mock_unmatched'; END;
CREATE TRIGGER tell AFTER INSERT ON records WHEN (
    new.kind <> 'effect' OR NOT instr(' kernel.boot runtime.get module.resolve bao.status mailbox.drain time.now uuid4 fuel.state env.get fs.stat sh.which oauth.refresh tool.list mcp.tools blob.put blob.read blob.join trace.effects_of undo.list undo.step undo.outcome ', ' ' || new.name || ' ')
    OR instr(new.envelope, '"by":"user"') OR instr(new.envelope, '"decision":"deny"')
    OR (new.name = 'mailbox.drain' AND instr(new.output, '"kind"'))
) BEGIN INSERT OR IGNORE INTO story VALUES (new.run, new.seq); END;
CREATE TRIGGER untell AFTER DELETE ON records BEGIN DELETE FROM story WHERE run = old.run AND seq = old.seq; END;
CREATE INDEX runs_by_sent ON runs (sent);
CREATE INDEX replays ON runs (parent, status) WHERE origin = 'replay';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
PRAGMA user_version = 2;
PRAGMA journal_mode = WAL;
