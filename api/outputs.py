"""Makes cases of what `grade` is given: a list, a table or a file."""

import os
from collections import Counter, abc
from collections.abc import Iterable, Iterator
from io import IOBase
from pathlib import Path
from typing import Any

from ..graders.masking import Masker
from ..readers import Mapping, describe_skipped, read_files, read_value, skips
from ..readers.reading import Found
from ..readers.shapes import otlp
from ..readers.whole_traces import with_traces_assembled
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.records import Case, DeadLetter

_ONE_OUTPUT = "Put a single output in one: [output]."


def path_or_records(outputs: Any) -> Path | list[Any]:
    """A table gives its rows, though iterating over it would give its columns."""
    if isinstance(outputs, os.PathLike):
        return Path(outputs)
    if isinstance(outputs, str):
        # Unlike `Path.is_file`, this does not raise on a long text.
        if os.path.isfile(outputs):  # noqa: PTH113
            return Path(outputs)
        raise UserError(f"outputs is a text that names no file, and not a list. {_ONE_OUTPUT}")
    if isinstance(outputs, abc.Mapping | bytes) or hasattr(type(outputs), "model_dump"):
        split = " Of a dataset, choose a split." if hasattr(outputs, "with_format") else ""
        raise UserError(f"outputs is a list, a table or a path. {_ONE_OUTPUT}{split}")
    return [_plain(row) for row in _rows(outputs)] if _is_table(outputs) else list(outputs)


def mapping_of(paths: dict[str, str] | None) -> Mapping:
    return Mapping.parse(f"{field}={path}" for field, path in (paths or {}).items())


def cases_of(
    outputs: Path | list[Any], mapping: Mapping, masker: Masker, skipped: Counter[str] | None = None
) -> list[Case]:
    """What the reader leaves out is counted in `skipped`."""
    cases, skipped = [], Counter[str]() if skipped is None else skipped
    try:
        if isinstance(outputs, Path):
            results = read_files([outputs], mapping, skipped)
        else:
            results = with_traces_assembled(_found(outputs, mapping), mapping, skipped)
        for one in results:
            if isinstance(one, DeadLetter):
                raise UserError(f"{one.position} cannot be read: {one.message}.")
            cases.append(one)
    except UserError as error:
        raise UserError(masker.text(str(error))) from None
    if unseen := +Counter({why: skipped[why] for why in (skips.NO_TEXT, skips.REDACTED)}):
        raise UserError(f"Some outputs cannot be graded: {describe_skipped(unseen)[0]}.")
    if skipped.total() and not cases:
        raise UserError(f"outputs holds nothing to grade: {describe_skipped(+skipped)[0]}.")
    for field, path in mapping.fields:
        if mapping.met.get(path) is False:
            raise UserError(f'map: no output has "{path}", which is given for "{field}".')
    return cases


def _is_table(outputs: Any) -> bool:
    if isinstance(outputs, IOBase):
        raise UserError("outputs is an open file. Give its path.")
    # A DataFrame's columns are attributes too, so only its class says what it is.
    kind = type(outputs)
    return any(hasattr(kind, name) for name in ("columns", "iloc", "to_list", "with_format"))


def _rows(table: Any) -> Iterable[Any]:
    """Each library is known by its methods, so that none need be installed."""
    kind = type(table)
    if hasattr(kind, "with_format"):  # A Hugging Face dataset.
        return table.with_format(None)
    if hasattr(kind, "to_list"):  # One column.
        return table.to_list()
    if hasattr(kind, "to_dicts"):  # Polars.
        return table.to_dicts()
    if hasattr(kind, "to_pylist"):  # Arrow.
        return table.to_pylist()
    if not (hasattr(kind, "itertuples") and hasattr(kind, "to_dict")):
        raise UserError(f"outputs is a {kind.__name__}. Make it a pandas or Polars DataFrame.")
    if not table.columns.is_unique:
        raise UserError("Two columns of outputs have the same name. Rename one.")
    named = [name for name in table.index.names if name and name not in table.columns]
    return (table.reset_index(named) if named else table).to_dict("records")


def _plain(value: Any) -> Any:
    """A cell without NumPy's arrays, and with null for the NaN and NaT that mean a gap."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    return None if type(value).__name__ == "NAType" or value != value else value


def _found(outputs: list[Any], mapping: Mapping) -> Iterator[Found]:
    now = times.now()
    for number, output in enumerate(outputs):
        record = {"sample": {"output_text": output}} if isinstance(output, str) else output
        # The SDKs' replies are pydantic models.
        record = record.model_dump(mode="json") if hasattr(record, "model_dump") else record  # pyright: ignore[reportAttributeAccessIssue]
        found = read_value(record, f"outputs[{number}]", now, mapping)
        # Among an application's traces there may be logs that are about no model.
        if not found and not (isinstance(record, dict) and otlp.matches(record)):
            raise UserError(f"outputs[{number}] holds no output to grade.")
        yield from found
