"""Logs with tool calls: reading them, and chat labels beside transformers' own mask under Qwen 3's template.

Usage: python benchmarks/logs.py [LOGS.jsonl]   (by default the shop sample, twenty times over)
"""

import argparse
import copy
import json
import sys
from pathlib import Path
from typing import Any

import trl
from harness import SMOL, Table, seconds, stock

import recwiz_tok as rw

TEMPLATES = Path(trl.__file__).parent / "chat_templates"


def as_templates_take(log: dict[str, Any]) -> list[dict[str, Any]]:
    messages = [message | {"content": message["content"] or ""} for message in copy.deepcopy(log["messages"])]
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages


def main(lines: list[str]) -> None:
    table, logs = Table(), list(map(json.loads, lines))
    own = copy.deepcopy(stock(SMOL))
    own.add_tokens([f"<{end}{tag}>" for tag in ("think", "tool_call", "tool_response") for end in ("", "/")])
    own.chat_template, own.model_max_length = (TEMPLATES / "qwen3.jinja").read_text("utf-8"), 32_768
    corpus, tools, chats = rw.read_corpus(logs), logs[0]["tools"], list(map(as_templates_take, logs))
    tok = rw.BaseTokenizer.from_recipe("chat-sft", catalog=corpus.catalog, tokenizers=own, items="text")
    if [row["input_ids"] for row in tok.prepare(corpus)] != own.apply_chat_template(chats, tools=tools)["input_ids"]:
        sys.exit("the two ways give different ids")

    # transformers gives a mask only under a template that was rewritten to have generation tags.
    marked = (TEMPLATES / "qwen3_training.jinja").read_text("utf-8")
    masks = {"tools": tools, "return_assistant_tokens_mask": True}

    def peer(rows: list[Any]) -> float:
        return seconds(lambda: own.apply_chat_template(rows, chat_template=marked, **masks))

    table.at_most(f"reading {len(logs):,} dialogues", seconds(lambda: rw.read_corpus(logs)), None, "s")
    table.compare("chat-sft", seconds(lambda: tok.prepare(corpus).batches(16)), peer(chats), 2)
    rows = [
        chat[:end]
        for chat in chats
        for end in range(2, len(chat) + 1)
        if chat[end - 1]["role"] == "assistant" and (end == len(chat) or chat[end]["role"] == "user")
    ]
    ours = seconds(lambda: tok.prepare(corpus, examples="respond").batches(16))
    table.compare("chat-sft, a row for each turn", ours, peer(rows), 2)
    table.compare(
        "apply_chat_template with a mask", seconds(lambda: tok.apply_chat_template(chats, **masks)), peer(chats)
    )
    table.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="?", type=Path)
    path = parser.parse_args().logs
    main((path or rw.sample_folder("shop") / "logs.jsonl").read_text("utf-8").splitlines() * (1 if path else 20))
