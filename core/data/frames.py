"""The values of pandas, Polars, NumPy, Arrow and the image libraries, as plain Python. None of them is imported here.

A table becomes a list of records, a missing value None, and a picture a File.
"""

import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from planact.core.data.files import File

NOT_KNOWN: Any = object()

_TEXT = re.compile(r"(?i)str(?:ing)?\b|large_string|string_view|categorical|enum")


def from_library(value: Any) -> object:
    """Something simpler, which may hold more such values. NOT_KNOWN if the value is not from these libraries."""
    convert = _converter_for(type(value))  # type: ignore[arg-type]
    return convert(value) if convert else NOT_KNOWN


def columns_of_frame(value: Any) -> dict[str, str | None] | None:
    """The columns of a table, with the type of those whose values will not tell it. None for any other value."""
    found = _converter_for(type(value))  # type: ignore[arg-type]
    if found in (_pandas_frame, _polars_frame):
        names, kinds = value.columns, value.dtypes
    elif found is _arrow_table:
        names, kinds = value.column_names, value.schema.types
    else:
        return None
    return {_label(name): "text" if _TEXT.match(str(kind)) else None for name, kind in zip(names, kinds, strict=True)}


def _label(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def _records(names: Sequence[object], columns: Sequence[Sequence[object]]) -> list[dict[str, object]]:
    labels = list(map(_label, names))
    for label, count in Counter(labels).items():
        if count > 1:
            raise ValueError(f"its table has {count} columns called {label!r}")
    return [dict(zip(labels, row, strict=True)) for row in zip(*columns, strict=True)]


def _only_counts(index: Any) -> bool:
    """Whether an index is pandas' own numbering of the rows, even if they were then sorted."""
    return index.names == [None] and index.dtype.kind in "iu" and sorted(index.tolist()) == list(range(len(index)))


def _pandas_frame(frame: Any) -> object:
    names, columns = list(frame.columns), [frame.iloc[:, n].tolist() for n in range(frame.shape[1])]
    if not _only_counts(frame.index):
        for level, name in reversed(list(enumerate(frame.index.names))):
            labels = frame.index.get_level_values(level).tolist()
            if name in names and columns[names.index(name)] == labels:
                continue
            name = name if name is not None else "index" if frame.index.nlevels == 1 else f"level_{level}"
            while name in names:
                name = f"{name}_"
            names, columns = [name, *names], [labels, *columns]
    return _records(names, columns)


def _pandas_series(series: Any) -> object:
    index = series.index
    if _only_counts(index) and index.is_monotonic_increasing:
        return series.tolist()
    if index.is_unique and index.nlevels == 1:
        return dict(zip(index.tolist(), series.tolist(), strict=True))
    return _pandas_frame(series.to_frame("value" if series.name is None else series.name))


def _numpy_array(array: Any) -> object:
    if array.ndim == 0:
        return array[()]
    # `tolist` would make integers of dates, and drop the names of fields.
    return list(array) if array.dtype.kind in "mMV" else array.tolist()


def _numpy_scalar(scalar: Any) -> object:
    kind = scalar.dtype.kind
    if scalar.dtype.names:
        return {name: scalar[name] for name in scalar.dtype.names}
    if kind in "mM" and isinstance(scalar.item(), int):  # finer than Python's microseconds, or a count of months
        coarser = scalar.astype(f"{kind}8[us]") if scalar.dtype.str.endswith("s]") else None
        return coarser.item() if coarser is not None and coarser == scalar else str(scalar)
    return str(scalar) if isinstance(scalar.item(), type(scalar)) else scalar.item()


def _polars_series(series: Any) -> Any:
    if getattr(series.dtype, "time_unit", None) == "ns" and (series.to_physical() % 1000).sum():
        return series.dt.to_string("iso").to_list()  # Python's own types would drop the nanoseconds
    return series.to_list()


def _polars_frame(frame: Any) -> object:
    return _records(frame.columns, [*map(_polars_series, frame.get_columns())])


def _arrow_table(table: Any) -> object:
    return _records(table.column_names, [column.to_pylist() for column in table.columns])


def _png(save: Callable[..., object]) -> File:
    save(stream := io.BytesIO(), format="png")
    return File(stream.getvalue())


_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "planact.Deferred": lambda deferred: deferred.load(),
    "planact.Table": lambda table: table.rows,
    "pandas.DataFrame": _pandas_frame,
    "pandas.Series": _pandas_series,
    "pandas.Index": lambda index: index.tolist(),
    "pandas.NaTType": lambda _: None,
    "pandas.NAType": lambda _: None,
    "pandas.Timestamp": lambda time: time.isoformat() if time.nanosecond else time.to_pydatetime(),
    "pandas.Timedelta": lambda span: span.isoformat() if span.nanoseconds else span.to_pytimedelta(),
    "numpy.MaskedConstant": lambda _: None,
    "numpy.ndarray": _numpy_array,
    "numpy.dtype": str,
    "numpy.generic": _numpy_scalar,
    "polars.DataFrame": _polars_frame,
    "polars.LazyFrame": lambda frame: frame.collect(),
    "polars.Series": _polars_series,
    "pyarrow._Tabular": _arrow_table,
    "pyarrow.RecordBatchReader": lambda reader: reader.read_all(),
    "pyarrow.Array": lambda array: array.to_pylist(),
    "pyarrow.ChunkedArray": lambda array: array.to_pylist(),
    "pyarrow.Scalar": lambda scalar: scalar.as_py(),
    "PIL.Image": lambda image: _png(image.save),
    "matplotlib.Figure": lambda figure: _png(figure.savefig),
    "matplotlib.Axes": lambda axes: axes.figure,
}


@lru_cache(maxsize=1024)
def _converter_for(kind: type) -> Callable[[Any], object] | None:
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    return next((_CONVERTERS[name] for name in names if name in _CONVERTERS), None)
