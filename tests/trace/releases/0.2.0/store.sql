BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'anyconsole','first_tables','2026-12-26 11:45:39.690259+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'anyconsole','outcomes_and_facts','2026-12-26 11:45:39.709724+00:00');
CREATE TABLE agent_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "agent_config" VALUES('second','2');
INSERT INTO "agent_config" VALUES('first','[2,10,0.7529051103869439]');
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
INSERT INTO "holds" VALUES('hold_d1a1f5e22d','run_9394e1ce1695','5','closed',1.7982856301334788799e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_a607ebfbab','run_9394e1ce1695','6','closed',1.79828563020104479786e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_964e7cf0b0','run_069a7b16fd00','5','closed',1.79828563043926906587e+09,NULL,NULL,NULL);
INSERT INTO "holds" VALUES('hold_2641bf0fcc','run_069a7b16fd00','6','pending',1.79828563044720625874e+09,NULL,'{"effect":"config.set","reason":"approval","input":{"key":"second","value":2},"digest":"c1f3b5f001fb1248d668b2c16642f626c1f570ede023e0e9bd7ce4e53915b61f","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null},"note":"","spans":["notes.save"],"batch":null}','3fb6e56311420df3fccaf993f6b64258');
INSERT INTO "holds" VALUES('hold_a1528a352c','run_402d10a4efbf','3','closed',1.79828563074013948437e+09,NULL,NULL,NULL);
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
INSERT INTO "plan_steps" VALUES(3,8,NULL,NULL,NULL,'{"digest":"aff08e498a7362d2a66348ee67326d1916e528c07927d1ae90bac0e3cf267856","action":"config.set","binding":{},"footprint":{}}','{"seq":8,"question":{"effect":"config.set","reason":"approval","input":{"key":"first","value":[3,10,0.10658000759365704]},"digest":"aff08e498a7362d2a66348ee67326d1916e528c07927d1ae90bac0e3cf267856","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null},"note":"","spans":["notes.save"],"batch":null},"after_assumed":false,"telltale":null,"follows":null,"replaces":false,"spent_by":null,"twins":""}');
INSERT INTO "plan_steps" VALUES(3,11,NULL,NULL,NULL,'{"digest":"c1f3b5f001fb1248d668b2c16642f626c1f570ede023e0e9bd7ce4e53915b61f","action":"config.set","binding":{},"footprint":{}}','{"seq":11,"question":{"effect":"config.set","reason":"approval","input":{"key":"second","value":2},"digest":"c1f3b5f001fb1248d668b2c16642f626c1f570ede023e0e9bd7ce4e53915b61f","facts":{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null},"note":"","spans":["notes.save"],"batch":null},"after_assumed":true,"telltale":null,"follows":null,"replaces":false,"spent_by":null,"twins":""}');
CREATE TABLE real_writes (
        at REAL NOT NULL, run INTEGER NOT NULL, seq INTEGER NOT NULL, action TEXT NOT NULL,
        PRIMARY KEY (at, run, seq)
    ) WITHOUT ROWID;
INSERT INTO "real_writes" VALUES(1.79828563019770216934e+09,1,8,'config.set');
INSERT INTO "real_writes" VALUES(1.79828563025170207025e+09,1,11,'config.set');
INSERT INTO "real_writes" VALUES(1.79828563044468355174e+09,2,8,'config.set');
INSERT INTO "real_writes" VALUES(1.79828563085456061363e+09,4,4,'fs.write');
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
INSERT INTO "records" VALUES(1,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:8a0426a325dc2ea8a807cb4b3e543a99fbf8eb1a62b772313c9bce719a241720","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"dc71c99e105794004bbc3410e4c55fb439ba51ebba52a557783b0ef9946cd729","hashseed":"0","trace_schema":2}','{"kernel_sha256":"dc71c99e105794004bbc3410e4c55fb439ba51ebba52a557783b0ef9946cd729","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":75,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"action":"runtime.get","mutates":false,"capability":"runtime.get","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(1,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":86,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"action":"module.resolve","mutates":false,"capability":"module.resolve","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(1,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":95}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL);
INSERT INTO "records" VALUES(1,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":115,"durMs":11,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":116,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:55edc69d01795d67e47ea3878ffd93697d7e7695b18142ba38dae2c166e50b02","parent":null,"meta":{"t":117,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[1,10,0.3506437108438063]}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:ea000288ab30b4776e385ee5c9a2c53f61e36f4cc5cab962f2d97ce99214241a","error":null,"meta":{"class":"mutate","mocked":false,"t":184,"durMs":0,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":10,"via":"api","who":"user","at":1798285630.144}},"span":"s1"}','{"key":"first","value":[1,10,0.3506437108438063]}','{"ok":true}',NULL,NULL,'changed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(1,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":185,"durMs":68,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,10,'begin','notes.save',0,0,12,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":185,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,11,'effect','config.set',10,1,NULL,1,0,7,2,2,0,0,0.0,0,'{"kind":"effect","seq":11,"cell":"main","effect":"config.set","key":"sha256:a2a1bd71d26e08ede6421827cfb94fd2aef56ce2dcd4efcf3de10310c5765769","error":null,"meta":{"class":"mutate","mocked":false,"t":238,"durMs":0,"capability":"config.set","action":"config.set","title":"Set second","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":0,"via":"api","who":"user","at":1798285630.202}},"span":"s2"}','{"key":"second","value":2}','{"ok":true}',NULL,NULL,'changed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(1,12,'end','notes.save',0,0,10,0,0,7,2,2,0,0,0.0,0,'{"kind":"span","seq":12,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":239,"durMs":54,"kind":"mutator","effects":1,"mutations":1},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(1,13,'cell','',0,0,NULL,0,0,7,2,2,0,0,0.0,0,'{"kind":"cell","seq":13,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":241,"fuel_used":6954519},"status":"ok","meta":{"t":241}}',NULL,'{"n":1,"size":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:8a0426a325dc2ea8a807cb4b3e543a99fbf8eb1a62b772313c9bce719a241720","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"dc71c99e105794004bbc3410e4c55fb439ba51ebba52a557783b0ef9946cd729","hashseed":"0","trace_schema":2}','{"kernel_sha256":"dc71c99e105794004bbc3410e4c55fb439ba51ebba52a557783b0ef9946cd729","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":54,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"action":"runtime.get","mutates":false,"capability":"runtime.get","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(2,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":65,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"action":"module.resolve","mutates":false,"capability":"module.resolve","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(2,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":77}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL);
INSERT INTO "records" VALUES(2,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":102,"durMs":15,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":104,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:8713c230ac5866b58c0ceae01be9e2d225c2486d67e7c892b55c6f03aaed1853","parent":null,"meta":{"t":104,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[2,10,0.7529051103869439]}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:71d69699c5984a96b1365ffc8f9013cc1e6688e82d3c9e1a2965cb42b14e40e5","error":null,"meta":{"class":"mutate","mocked":false,"t":111,"durMs":0,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":5,"via":"api","who":"user","at":1798285630.445}},"span":"s1"}','{"key":"first","value":[2,10,0.7529051103869439]}','{"ok":true}',NULL,NULL,'changed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(2,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":112,"durMs":8,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,10,'begin','notes.save',0,0,11,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":113,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,11,'end','notes.save',0,0,10,0,1,6,1,1,0,0,0.0,0,'{"kind":"span","seq":11,"cell":"main","phase":"end","name":"notes.save","ok":false,"error":{"type":"unclosed_span","message":"the run ended first"},"meta":{"t":120,"durMs":7,"kind":"mutator","effects":0,"mutations":0},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(2,12,'cell','',0,0,NULL,0,1,6,1,1,0,0,0.0,0,'{"kind":"cell","seq":12,"cell":"main","ok":false,"error":{"type":"Parked","message":"config.set waits as hold_2641bf0fcc"},"interrupted":true,"metrics":{"duration_ms":120,"fuel_used":6651609},"status":"parked","meta":{"t":120}}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:8a0426a325dc2ea8a807cb4b3e543a99fbf8eb1a62b772313c9bce719a241720","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"dc71c99e105794004bbc3410e4c55fb439ba51ebba52a557783b0ef9946cd729","hashseed":"0","trace_schema":2}','{"kernel_sha256":"dc71c99e105794004bbc3410e4c55fb439ba51ebba52a557783b0ef9946cd729","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":43,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null}',NULL,NULL,NULL,'{"action":"runtime.get","mutates":false,"capability":"runtime.get","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(3,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:63763a5e4501668e405834084acc8bae6fd43857c8c23ed769f3a7b71e19c0bf","error":null,"meta":{"class":"read","mocked":false,"t":54,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"notes.py","frm":null}','{"spaceId":"local","objectId":"notes.py","marker":0,"sourceHash":"sha256:714c31ff6d3fcfe57c3ad9a752179f2c4e0882ccb8565c8e68301cd9eb84a4b7","source":"import random\n\n\n@span(kind=\"mutator\")\ndef save(key, value):\n    effect(\"config.set\", {\"key\": key, \"value\": value})\n\n\ndef main(args):\n    print(\"héllo \" * 300)\n    size = len(blob.from_bytes(b\"some bytes\").read())\n    save(\"first\", [args[\"n\"], size, random.random()])\n    save(\"second\", 2)\n    return {\"n\": args[\"n\"], \"size\": size}\n","cache":"miss","path":"notes.py"}',NULL,NULL,NULL,'{"action":"module.resolve","mutates":false,"capability":"module.resolve","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(3,4,'print','',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"print","seq":4,"cell":"main","meta":{"t":75}}',NULL,'"héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héllo héll…"',NULL,X'92CD08369101',NULL,NULL);
INSERT INTO "records" VALUES(3,5,'effect','blob.put',0,0,NULL,0,0,4,0,0,0,0,0.0,0,'{"kind":"effect","seq":5,"cell":"main","effect":"blob.put","key":"sha256:619e8357921137087087b0c645e1b9c3bf1e3fec043ebdba2222d13bce9da34b","error":null,"meta":{"class":"read","mocked":false,"t":82,"durMs":6,"capability":"blob.put","action":"blob.put"},"blobs":["sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d"]}','{"ref":{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}}','{"__blob":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","bytes":10,"mime":"application/octet-stream"}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,6,'effect','blob.read',0,0,NULL,0,0,5,0,0,0,0,0.0,0,'{"kind":"effect","seq":6,"cell":"main","effect":"blob.read","key":"sha256:e35b9fa487967a7ce25c36cbf003db1fba1e8755e2329a03d3121f3bd86d4684","error":null,"meta":{"class":"read","mocked":false,"t":83,"durMs":0,"capability":"blob.read","action":"blob.read"}}','{"hash":"sha256:0d22cdcc10e6d049dbe1af5123d50873fdfc1a4f58306e58cb6241be9472014d","offset":0,"length":10}','{"bytes":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,7,'begin','notes.save',0,0,9,0,0,5,0,0,0,0,0.0,0,'{"kind":"span","seq":7,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:efd77a5ce5b38aef7136539680c6da8cc32dab3368c4ffaae373c7731029a950","parent":null,"meta":{"t":84,"kind":"mutator"},"span":"s1"}','{"key":"first","value":[3,10,0.10658000759365704]}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,8,'effect','config.set',7,1,NULL,1,0,6,1,1,0,0,0.0,0,'{"kind":"effect","seq":8,"cell":"main","effect":"config.set","key":"sha256:f7b85e4bb3bf5ea7ff8758b90654f94494d231a3188e616fdaecb88e350352a3","error":null,"meta":{"class":"mutate","mocked":false,"t":84,"capability":"config.set","action":"config.set","title":"Set first","titleKind":"Set","outcome":"assumed","assumed":true,"dryRun":true},"span":"s1"}','{"key":"first","value":[3,10,0.10658000759365704]}','{"ok":true}',NULL,NULL,'assumed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["first",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(3,9,'end','notes.save',0,0,7,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":9,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":85,"durMs":1,"kind":"mutator","effects":1,"mutations":1},"span":"s1"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,10,'begin','notes.save',0,0,12,0,0,6,1,1,0,0,0.0,0,'{"kind":"span","seq":10,"cell":"main","phase":"begin","name":"notes.save","key":"sha256:6689e9f45eab5132ba4552992c52f2a56cc84aca08ff350aa28f4b0d420c8555","parent":null,"meta":{"t":85,"kind":"mutator"},"span":"s2"}','{"key":"second","value":2}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,11,'effect','config.set',10,1,NULL,1,0,7,2,2,0,0,0.0,0,'{"kind":"effect","seq":11,"cell":"main","effect":"config.set","key":"sha256:a2a1bd71d26e08ede6421827cfb94fd2aef56ce2dcd4efcf3de10310c5765769","error":null,"meta":{"class":"mutate","mocked":false,"t":86,"capability":"config.set","action":"config.set","title":"Set second","titleKind":"Set","outcome":"assumed","assumed":true,"dryRun":true},"span":"s2"}','{"key":"second","value":2}','{"ok":true}',NULL,NULL,'assumed','{"action":"config.set","mutates":true,"capability":"config.set","flags":{"key":["second",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["key"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(3,12,'end','notes.save',0,0,10,0,0,7,2,2,0,0,0.0,0,'{"kind":"span","seq":12,"cell":"main","phase":"end","name":"notes.save","ok":true,"error":null,"meta":{"t":86,"durMs":1,"kind":"mutator","effects":1,"mutations":1},"span":"s2"}',NULL,'null',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(3,13,'cell','',0,0,NULL,0,0,7,2,2,0,0,0.0,0,'{"kind":"cell","seq":13,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":100,"fuel_used":6955383},"status":"ok","meta":{"t":100}}',NULL,'{"n":3,"size":10}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(4,1,'effect','kernel.boot',0,0,NULL,0,0,1,0,0,0,0,0.0,0,'{"kind":"effect","seq":1,"cell":"main","effect":"kernel.boot","key":"sha256:8a0426a325dc2ea8a807cb4b3e543a99fbf8eb1a62b772313c9bce719a241720","error":null,"meta":{"class":"read","mocked":false,"t":0,"capability":"kernel.boot","action":"kernel.boot"}}','{"kernel_sha256":"dc71c99e105794004bbc3410e4c55fb439ba51ebba52a557783b0ef9946cd729","hashseed":"0","trace_schema":2}','{"kernel_sha256":"dc71c99e105794004bbc3410e4c55fb439ba51ebba52a557783b0ef9946cd729","hashseed":"0","trace_schema":2}',NULL,NULL,NULL,NULL);
INSERT INTO "records" VALUES(4,2,'effect','runtime.get',0,0,NULL,0,0,2,0,0,0,0,0.0,0,'{"kind":"effect","seq":2,"cell":"main","effect":"runtime.get","key":"sha256:61da20e4992e23cc3a8357d4b34ee5ae0285eb24f99f30852229427443329d22","error":null,"meta":{"class":"read","mocked":false,"t":32,"durMs":0,"capability":"runtime.get","action":"runtime.get"}}','{"key":"shell"}','{"value":null,"files":{"cwd":"/example","home":"/example/home","program":"/example/edit.py"}}',NULL,NULL,NULL,'{"action":"runtime.get","mutates":false,"capability":"runtime.get","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(4,3,'effect','module.resolve',0,0,NULL,0,0,3,0,0,0,0,0.0,0,'{"kind":"effect","seq":3,"cell":"main","effect":"module.resolve","key":"sha256:500af85b119dc66a10cba85b777ba908dccf2c571dfcebd887c3aa8f88708d69","error":null,"meta":{"class":"read","mocked":false,"t":39,"durMs":0,"capability":"module.resolve","action":"module.resolve"}}','{"spec":"edit.py","frm":null}','{"spaceId":"local","objectId":"edit.py","marker":0,"sourceHash":"sha256:7aa5a04d23f172788d72e3e8a86658a1602637431b0d006de206e78e1fc8b3d1","source":"fs.write(\"note.txt\", \"after\")\n","cache":"miss","path":"edit.py"}',NULL,NULL,NULL,'{"action":"module.resolve","mutates":false,"capability":"module.resolve","flags":{},"parsed":true,"housekeeping":true,"exempt":true,"sensitive":false,"futile":false,"target":[],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":null}');
INSERT INTO "records" VALUES(4,4,'effect','fs.write',0,0,NULL,1,0,4,1,1,0,0,0.0,0,'{"kind":"effect","seq":4,"cell":"main","effect":"fs.write","key":"sha256:4b9e5f78b680af6721ae12ba643af13f22cccb720ee1e5a26772c8f05f8e48d6","error":null,"meta":{"class":"mutate","mocked":false,"t":163,"durMs":26,"capability":"fs.write","action":"fs.write","title":"Write note.txt","titleKind":"Write","outcome":"changed","approval":{"decision":"allow","by":"user","waitedMs":11,"via":"api","who":"user","at":1798285630.752},"diff":"--- note.txt\n+++ note.txt\n@@ -1,1 +1,1 @@\n-before\n\\ No newline at end of file\n+after\n\\ No newline at end of file\n"}}','{"path":"note.txt","content":"after","mkdirs":true}','{"path":"/example/note.txt","bytes":5,"created":false}',NULL,NULL,'changed','{"action":"fs.write","mutates":true,"capability":"fs.write","flags":{"path":["note.txt",true]},"parsed":true,"housekeeping":false,"exempt":false,"sensitive":false,"futile":false,"target":["path"],"also":[],"for_rules_on":null,"parts":[],"binding":{},"preview":{},"address":null,"file":{"workspace":"/example","resolved":"/example/note.txt","through":[]}}');
INSERT INTO "records" VALUES(4,5,'cell','',0,0,NULL,0,0,4,1,1,0,0,0.0,0,'{"kind":"cell","seq":5,"cell":"main","ok":true,"error":null,"interrupted":false,"metrics":{"duration_ms":178,"fuel_used":1914892},"status":"ok","meta":{"t":178}}',NULL,'null',NULL,NULL,NULL,NULL);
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
INSERT INTO "runs" VALUES(1,'run_9394e1ce1695','notes.py',NULL,'live',NULL,'ok',NULL,1.79828563001370215416e+09,1.79828563025528454779e+09,241,'',0.0,0,7,2,2,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_9394e1ce1695","program":"notes.py","host":"anyconsole","startedAt":1798285630.0137022,"seed":"387d0d949d7de1bae7b3439c4232b3325aafbbed4fcbda2d4825890e845b24b2","args":{"n":1},"argsGiven":true,"edition":2}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":1},"args_given":true,"argv":[],"edition":2,"packages":[],"title":null,"rules":[],"grants":[],"shell":false,"files":false,"mock":null,"unmatched":"fail","dry_run":false,"plan":null,"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',0);
INSERT INTO "runs" VALUES(2,'run_069a7b16fd00','notes.py',NULL,'live',NULL,'parked','Parked',1.79828563033368349073e+09,1.79828563045433855059e+09,120,'',0.0,0,6,1,1,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_069a7b16fd00","program":"notes.py","host":"anyconsole","startedAt":1798285630.3336835,"seed":"c2bccfb379d37b8981f34b63ca79cf0386718d94c6d1468a17be97a1de8e5fd8","args":{"n":2},"argsGiven":true,"edition":2}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":2},"args_given":true,"argv":[],"edition":2,"packages":[],"title":null,"rules":[],"grants":[],"shell":false,"files":false,"mock":null,"unmatched":"fail","dry_run":false,"plan":null,"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',0);
INSERT INTO "runs" VALUES(3,'run_11f22f1162c3','notes.py','dry run','live',NULL,'ok',NULL,1.79828563051649880409e+09,1.79828563061765789982e+09,100,'',0.0,0,7,2,2,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_11f22f1162c3","program":"notes.py","host":"anyconsole","startedAt":1798285630.5164988,"seed":"9a047ca295d87f7fb223fcf85c11538cb74926ce95d72272baf6982b58024ef1","args":{"n":3},"argsGiven":true,"edition":2}}','{"program":"notes.py","workspace":"/example","driver":"program","entry":"/example/notes.py","programs":null,"args":{"n":3},"args_given":true,"argv":[],"edition":2,"packages":[],"title":null,"rules":[],"grants":[],"shell":false,"files":false,"mock":null,"unmatched":"fail","dry_run":true,"plan":null,"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',2);
INSERT INTO "runs" VALUES(4,'run_402d10a4efbf','edit.py',NULL,'live',NULL,'ok',NULL,1.79828563069156050682e+09,1.7982856308700532913e+09,178,'',0.0,0,4,1,1,0,0,0.0,0,'{"kind":"header","schema":2,"run":{"id":"run_402d10a4efbf","program":"edit.py","host":"anyconsole","startedAt":1798285630.6915605,"seed":"9fed80caf0e53d8a807b4ba0d2ef6e4b8ef0ee4d2464f2625d65cf61a4dfb39d","edition":2}}','{"program":"edit.py","workspace":"/example","driver":"program","entry":"/example/edit.py","programs":null,"args":{},"args_given":false,"argv":[],"edition":2,"packages":[],"title":null,"rules":[],"grants":[],"shell":false,"files":true,"mock":null,"unmatched":"fail","dry_run":false,"plan":null,"fuel":250000000000,"memory":1024,"timeout":null,"guard":false,"max_cost":null,"max_mutations":null,"demo":false,"config_folder":null}',0);
CREATE TABLE sent_writes (
    twin_key TEXT NOT NULL,
    run INTEGER NOT NULL,
    position TEXT NOT NULL,
    seq INTEGER,
    outcome TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (twin_key, run, position)
) WITHOUT ROWID;
INSERT INTO "sent_writes" VALUES('be5c89ea8796d0bd42be16a8582aa756',4,'3',4,'changed',1.79828563085517668723e+09);
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('digest_key','"581d9b1fd298e28a873af95216047d86bb1fa4c702addfc7aa1fdb3436578b34"');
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
    AND NOT coalesce(json_extract(new.envelope, '$.meta.dryRun'), 0)
    AND NOT coalesce(json_extract(new.envelope, '$.meta.mocked'), 0)
    AND json_extract(new.envelope, '$.error.type') IS NOT 'mock_unmatched'; END;
CREATE TRIGGER tell AFTER INSERT ON records WHEN (
    new.kind <> 'effect' OR NOT instr(' kernel.boot runtime.get module.resolve bao.status mailbox.drain time.now uuid4 fuel.state env.get fs.stat sh.which oauth.refresh tool.list mcp.tools blob.put blob.read blob.join trace.effects_of trace.effect_get undo.list undo.step undo.outcome ', ' ' || new.name || ' ')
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
