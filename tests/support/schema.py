"""result.json's schema, made strict, so that a key which it does not describe fails a test."""

import functools
import json
from pathlib import Path

import jsonschema


def closed(node):
    if isinstance(node, dict):
        node = {key: closed(value) for key, value in node.items()}
        if "type" in node and "properties" in node:
            node["additionalProperties"] = False
    return node


@functools.cache
def validator(name="result"):
    schema = json.loads((Path(__file__).parents[2] / "schema" / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(closed(schema))
