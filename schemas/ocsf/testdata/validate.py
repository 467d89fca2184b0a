"""Validates the OCSF events on standard input, one a line, against the published schema."""

import functools
import json
import sys

from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema


@functools.cache
def create_validator(version: str, class_uid: int) -> Draft202012Validator:
    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema(version))
    return Draft202012Validator(schemas.get_class_schema(schemas.lookup_class_name_from_uid(class_uid)))


def count_valid_events(lines: list[str]) -> int:
    valid_count = 0
    for line in lines:
        event = json.loads(line)
        validator = create_validator(event["metadata"]["version"], event["class_uid"])
        errors = [error.message for error in validator.iter_errors(event)]
        if errors:
            print(line, errors)
        else:
            valid_count += 1
    return valid_count


print(count_valid_events(sys.stdin.readlines()), "valid")
