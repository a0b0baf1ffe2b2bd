#!/usr/bin/env python3
"""Ask an OpenAI-compatible server one question, through the official client."""

import argparse
import sys

from openai import OpenAI, OpenAIError, Stream
from openai.types.chat import ChatCompletionUserMessageParam

MAX_TOKENS = 24


def ask(client: OpenAI, model: str, prompt: str, *, stream: bool) -> str:
    """Return the whole greedy answer, or raise."""
    messages = [ChatCompletionUserMessageParam(role="user", content=prompt)]
    reply = client.chat.completions.create(
        model=model,
        messages=messages,
        temperature=0,
        max_tokens=MAX_TOKENS,
        stream=stream,
    )
    finish_reason: str | None
    if isinstance(reply, Stream):
        choices = [choice for chunk in reply for choice in chunk.choices]
        text = "".join(choice.delta.content or "" for choice in choices)
        finish_reason = choices[-1].finish_reason if choices else None
    else:
        text = reply.choices[0].message.content or ""
        finish_reason = reply.choices[0].finish_reason

    # vLLM reports an answer that a sleep cut short as a success, with reason "abort".
    if finish_reason not in ("stop", "length"):
        raise OpenAIError(f"answer cut after {text!r}: finish reason {finish_reason}")
    return text


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True, help="ends in /v1")
    parser.add_argument("--api-key", default="none")
    parser.add_argument("--model")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--list", action="store_true", help="print model ids instead")
    parser.add_argument("prompt", nargs="?")
    args = parser.parse_args()
    if not args.list and (args.model is None or args.prompt is None):
        parser.error("give --model and a prompt, or --list")
    return args


def main() -> None:
    args = parse_args()
    # A retry would hide the very failures that the tests look for.
    client = OpenAI(base_url=args.base_url, api_key=args.api_key, max_retries=0)
    try:
        if args.list:
            for model in client.models.list():
                print(model.id)
        else:
            print(ask(client, args.model, args.prompt, stream=args.stream))
    except OpenAIError as error:
        sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
