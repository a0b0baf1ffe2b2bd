"""Builds vLLM's HTTP server with no engine, and says what it does.

Reads a list of cases as JSON, and writes the flags, the routes and each case's answers
to the file that its argument names.
"""

import ast
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args
from unittest.mock import MagicMock

import vllm.entrypoints
from fastapi import FastAPI
from fastapi.testclient import TestClient
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.entrypoints.launchers.app import build_app
from vllm.tasks import SupportedTask
from vllm.utils.argparse_utils import FlexibleArgumentParser

EVERY_FLAG = [
    "--enable-scale-out",
    "--tokens-only",
    "--enable-tokenizer-info-endpoint",
    "--enable-fault-tolerance",
    "--enable-offline-docs",
    '--profiler-config={"profiler": "cuda"}',
]
DECORATORS = {"get", "post", "put", "patch", "delete", "head", "api_route", "websocket"}
# These files build servers of their own, which no caller of a model reaches.
OTHER_SERVERS = {"dp_supervisor.py", "preload.py"}


def routes_of(app: FastAPI) -> Iterator[str]:
    for route in app.routes:
        # A WebSocket and a mounted application list no methods.
        for method in getattr(route, "methods", None) or ["GET"]:
            path = route.path  # type: ignore[attr-defined]
            yield (
                f"{method} {path}/{{file}}" if path == "/static" else f"{method} {path}"
            )


def routes_in_source(folder: Path) -> Iterator[str]:
    """Also finds a route behind a flag or a package that this file does not know of."""
    for file in folder.rglob("*.py"):
        source = file.read_text()
        if file.name in OTHER_SERVERS or '"/' not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            for decorator in getattr(node, "decorator_list", []):
                match decorator:
                    case ast.Call(
                        func=ast.Attribute(attr=name),
                        args=[ast.Constant(value=str(path)), *_],
                    ) if name in DECORATORS:
                        yield f"{'GET' if name == 'websocket' else name.upper()} {path}"


def answer(args: Namespace, requests: list[dict[str, Any]]) -> dict[str, Any]:
    client = TestClient(build_app(args, ("generate",)))
    replies = [
        client.request(each["method"], "/version", headers=each["header"])
        for each in requests
    ]
    return {
        "logsErrorStack": args.log_error_stack,
        "hasScaleOut": args.enable_scale_out or args.tokens_only,
        "replies": [
            {"status": r.status_code, "header": dict(r.headers), "body": r.text}
            for r in replies
        ],
    }


def main() -> None:
    parser = FlexibleArgumentParser()
    serve = ServeSubcommand().subparser_init(parser.add_subparsers())

    def parse(flags: list[str]) -> Namespace:
        return parser.parse_args(["serve", "model", *flags])  # type: ignore[no-any-return]

    tasks = get_args(SupportedTask)
    routes = set(routes_in_source(Path(vllm.entrypoints.__file__).parent))
    for flags in (EVERY_FLAG, []):
        model = MagicMock(**{"get_pooling_task.return_value": "embed"})
        routes.update(routes_of(build_app(parse(flags), tasks, model)))
    cases = [answer(parse(c["flags"]), c["requests"]) for c in json.load(sys.stdin)]
    spellings = sorted(serve._option_string_actions)
    found = {"flags": spellings, "routes": sorted(routes), "cases": cases}
    Path(sys.argv[1]).write_text(json.dumps(found))


if __name__ == "__main__":
    main()
