document.currentScript.received = {"format_version":1,"exhibits":[{"kind":"events","title":"events","bands":[{"label":"opens","start":1.0,"end":2.0,"passed":null}]}]};
