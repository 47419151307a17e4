"""Read a YAML settings file, and say in plain words what is wrong with a setting."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from angioflow.records.errors import BadInputError


class _Loader(yaml.SafeLoader):
    """PyYAML would drop the first of two `training:` sections without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} stands twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_settings_file(file: Path) -> dict[str, Any]:
    """A section with nothing under it is left out."""
    try:
        values = yaml.load(file.read_bytes(), _Loader) or {}
    except OSError as error:
        raise BadInputError(f"{error.strerror}.", source=file) from error
    except yaml.MarkedYAMLError as error:
        line = f"Line {error.problem_mark.line + 1}" if error.problem_mark else "It"
        raise BadInputError(f"{line} is not sound YAML: {error.problem}.", source=file) from error
    except (yaml.YAMLError, ValueError) as error:
        raise BadInputError(f"It is not YAML in UTF-8 ({error}).", source=file) from error
    if not isinstance(values, dict):
        raise BadInputError("Settings look like `training: {minutes: 60}`.", source=file)
    return {name: value for name, value in values.items() if value is not None}


def in_words(error: ValidationError) -> str:
    """Each faulty setting once, with the value found."""
    found: dict[str, list[Any]] = {}
    for fault in error.errors():
        # Beyond section and field, a place names one of the types that the field may have.
        found.setdefault(".".join(map(str, fault["loc"][:2])), []).append(fault)
    sentences = []
    for name, faults in found.items():
        rules = " Or: ".join(f"{fault['msg'].removeprefix('Value error, ')}." for fault in faults)
        if faults[0]["type"] == "extra_forbidden":
            sentences.append(f"There is no setting {name}.")
        else:
            sentences.append(f"{name} is {faults[0]['input']!r}. {rules[0].upper()}{rules[1:]}")
    return " ".join(sentences)
