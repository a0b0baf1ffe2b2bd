#!/usr/bin/env python3
"""Ask a server one question, through the official OpenAI or Anthropic SDK.

Retries are off, since one would hide the very failures that the tests look for.
"""

import argparse
import sys

import anthropic
import openai
from anthropic.types import Message, MessageParam
from openai.types.chat import ChatCompletionUserMessageParam

MAX_TOKENS = 24


def whole(text: str, reason: str | None) -> str:
    """Return the text of an answer that was not cut short."""
    # vLLM reports an answer that a sleep cut short as a success, with reason "abort".
    if reason not in ("stop", "length", "end_turn", "max_tokens"):
        sys.exit(f"answer cut after {text!r}: reason {reason}")
    return text


def with_openai(args: argparse.Namespace) -> str:
    client = openai.OpenAI(
        base_url=args.base_url + "/v1", api_key=args.api_key, max_retries=0
    )
    if args.action == "look":
        cards = [*client.models.list(), client.models.retrieve(args.model)]
        return " ".join(f"{c.id}:{c.to_dict().get('max_model_len')}" for c in cards)
    reply = client.chat.completions.create(
        model=args.model,
        messages=[ChatCompletionUserMessageParam(role="user", content=args.prompt)],
        temperature=0,
        max_tokens=MAX_TOKENS,
        stream=args.action == "stream",
    )
    if isinstance(reply, openai.Stream):
        choices = [choice for chunk in reply for choice in chunk.choices]
        text = "".join(choice.delta.content or "" for choice in choices)
        return whole(text, choices[-1].finish_reason if choices else None)
    return whole(reply.choices[0].message.content or "", reply.choices[0].finish_reason)


def with_anthropic(args: argparse.Namespace) -> str:
    api = anthropic.Anthropic(
        base_url=args.base_url, api_key=args.api_key, max_retries=0
    ).messages
    messages: list[MessageParam] = [{"role": "user", "content": args.prompt}]
    greedy = {"temperature": 0}
    if args.action == "look":
        return str(api.count_tokens(model=args.model, messages=messages).input_tokens)
    if args.action == "stream":
        with api.stream(
            model=args.model,
            messages=messages,
            max_tokens=MAX_TOKENS,
            extra_body=greedy,
        ) as stream:
            reply: Message = stream.get_final_message()
    else:
        reply = api.create(
            model=args.model,
            messages=messages,
            max_tokens=MAX_TOKENS,
            extra_body=greedy,
        )
    text = "".join(block.text for block in reply.content if block.type == "text")
    return whole(text, reply.stop_reason)


SDKS = {"openai": with_openai, "anthropic": with_anthropic}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True, help="without /v1")
    parser.add_argument("--api-key", default="none")
    parser.add_argument("--model", required=True)
    parser.add_argument("--sdk", choices=SDKS, default="openai")
    parser.add_argument(
        "--action",
        choices=["ask", "stream", "look"],
        default="ask",
        help="look generates nothing: it reads the model's cards, or counts tokens",
    )
    parser.add_argument("prompt")
    args = parser.parse_args()
    try:
        print(SDKS[args.sdk](args))
    except (openai.OpenAIError, anthropic.AnthropicError) as error:
        sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
