"""Every setting of a run, from one YAML file and flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, ValidationError

from angioflow.records.base import Model, Recipe
from angioflow.records.errors import BadInputError
from angioflow.registration.request import RegistrationSettings
from angioflow.tracing.request import TracingSettings


class Settings(Model):
    recipe: Recipe = "default"
    registration: RegistrationSettings = Field(default_factory=RegistrationSettings)
    tracing: TracingSettings = Field(default_factory=TracingSettings)


def load_settings(file: Path | None, flags: Mapping[str, object]) -> Settings:
    """`flags` are dotted names, such as `registration.engine`; those not None beat the file."""
    try:
        values: Any = (yaml.safe_load(file.read_bytes()) if file else None) or {}
        for name, value in flags.items():
            if value is not None:
                *sections, field = name.split(".")
                target = values
                for section in sections:
                    target[section] = dict(target.get(section) or {})
                    target = target[section]
                target[field] = value
        return Settings.model_validate(values)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        raise BadInputError(f"Bad setting. {'; '.join(faults)}.", source=file) from error
    except (OSError, yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise BadInputError(f"No settings can be read: {error}", source=file) from error
