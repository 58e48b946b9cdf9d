"""A watermark in requests to the real llama-server."""

import json
import subprocess

from front_servers import PROMPT, client_of, under_exec
from llama_paths import TOKENDRAW

from llama_server import running

SERVERS_KEY, CLIENTS_KEY = 8675309024601, 3133731337313


def p_value(tokens, key):
    command = [TOKENDRAW, "detect", "--history", "-", "--watermark-key", str(key), "--json"]
    report = subprocess.check_output(command, input=json.dumps({"output": tokens}), text=True)
    return json.loads(report)["p_value"]


def test_a_key_marks_the_text_and_is_never_shown(tmp_path):
    defaults, log = tmp_path / "request.json", tmp_path / "log"
    defaults.write_text(json.dumps({"watermark_key": SERVERS_KEY}))
    body = {"prompt": PROMPT, "n_predict": 40, "seed": 1, "return_tokens": True, "min_p": 0}
    body |= {"temperature": 1.2, "top_k": 200, "ignore_eos": True}
    command = under_exec("--verbose", "--log-file", log, request=defaults)
    with running(command) as server, client_of(server) as client:
        replies = [
            client.post("/completion", json=body | fields)
            for fields in ({}, {"watermark_key": CLIENTS_KEY}, {"watermark_key": [CLIENTS_KEY]})
        ]
        chat = {"messages": [{"role": "user", "content": PROMPT}], "max_tokens": 1}
        replies.append(
            client.post("/v1/chat/completions", json=chat | {"watermark_key": CLIENTS_KEY})
        )
        in_graph, unmarkable = (
            client.post("/completion", json=body | fields)
            for fields in ({"backend_sampling": True}, {"samplers": ["top_k", "infill"]})
        )
        replies += [client.get("/props"), client.get("/slots")]
    by_default, by_client = (reply.json()["tokens"] for reply in replies[:2])
    assert p_value(by_default, SERVERS_KEY) < 1e-6 < p_value(by_default, CLIENTS_KEY)
    assert p_value(by_client, CLIENTS_KEY) < 1e-6 < p_value(by_client, SERVERS_KEY)
    assert p_value(in_graph.json()["tokens"], SERVERS_KEY) < 1e-6
    assert replies[2].status_code == unmarkable.status_code == 400
    assert "cannot mark" in unmarkable.text
    shown = log.read_text(errors="replace") + "".join(f"{r.headers}{r.text}" for r in replies)
    assert "Yesterday" in log.read_text(errors="replace")
    assert str(SERVERS_KEY) not in shown
    assert str(CLIENTS_KEY) not in shown
