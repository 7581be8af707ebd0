import numpy as np
import pandas as pd
import pytest

from bayesord.io.csv_text import csv_bytes


def text_of(**columns):
    return bytes(csv_bytes(pd.DataFrame(columns), True)).decode()


@pytest.mark.parametrize("decimals", [0, 1, 3, 4, 9, 10, 30])
@pytest.mark.parametrize("size", [1e-6, 1, 999_999, 1e7, 1e20])
def test_numbers_are_read_back_exactly(size, decimals):
    numbers = (np.random.default_rng(0).uniform(-1, 1, 500) * size).round(decimals)
    numbers[::7] = np.nan
    back = [float(line or "nan") for line in text_of(a=numbers).splitlines()[1:]]
    np.testing.assert_array_equal(back, numbers)


def test_each_kind_of_column_is_spelt_plainly():
    text = text_of(
        name=['say "é",\n', None, "=1+1"],
        label=pd.Categorical([None, "low", ""], ["", "high", "low"]),
        time=[0.1, -20.0, 100.000001],
        p=np.float32([0.9999999, -1e-8, 0.0001234]),
        far=np.float32([np.inf, np.nan, 0.1]),
        state=np.int8([-128, 0, 10]),
        seed=[2**62, 0, 1],
        count=pd.array([1, None, 3], "Int64"),
        passed=[True, False, True],
    )
    assert text == (
        '"name","label","time","p","far","state","seed","count","passed"\n'
        '"say ""é"",\n",,0.1,1,inf,-128,4611686018427387904,1,true\n'
        ',"low",-20,0,,0,0,,false\n'
        '"\'=1+1","",100.000001,0.000123,0.1,10,1,3,true\n'
    )


def test_long_names_and_no_rows():
    assert text_of(a=["x" * 99, None, "y"]) == f'"a"\n"{"x" * 99}"\n\n"y"\n'
    assert text_of(a=np.empty(0), b=pd.Categorical([])) == '"a","b"\n'
    assert text_of(a=[None, None], b=1) == '"a","b"\n,1\n,1\n'
