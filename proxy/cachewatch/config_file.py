"""A YAML file as plain values, or an error that says what is wrong with it. It knows nothing of the settings."""

from pathlib import Path
from typing import Any

import yaml

from cachewatch.errors import UserError

MAX_FILE_BYTES = 2**20


class _UniqueKeyLoader(yaml.SafeLoader):
    """YAML lets the last of two equal keys win in silence, which would drop a whole group of settings."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_values(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than 1 MiB; is it a configuration file?")
        values = yaml.load(content, _UniqueKeyLoader)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}:{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{path}: not valid UTF-8 YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply for a configuration file") from None
    if not isinstance(values, dict | None):
        raise UserError(f"{path}: expected `key: value` lines at the top level")
    return {str(key): value for key, value in (values or {}).items() if value is not None}
