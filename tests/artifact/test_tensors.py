import numpy as np
import pytest
import safetensors.numpy

from freshctr.artifact.tensors import DTYPES, decode_tensors, encode_tensors


def awkward_arrays():
    grid = np.arange(35).reshape(5, 7)
    return {name: grid.astype(code) for name, code in DTYPES.items()} | {
        "transposed": grid.T,
        "strided": grid[::2, ::3],
        "scalar": np.array(2.5, np.float32),
        "empty": np.zeros((0, 4), np.int8),
        "größe": grid[0],
    }


def assert_holds(loaded, arrays):
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


def test_the_safetensors_package_reads_what_we_write():
    arrays = awkward_arrays()
    assert_holds(safetensors.numpy.load(b"".join(encode_tensors(arrays))), arrays)


def test_we_read_what_the_safetensors_package_writes():
    arrays = {name: array.copy() for name, array in awkward_arrays().items()}
    content = safetensors.numpy.save(arrays, metadata={"note": "x"})
    loaded = decode_tensors(np.frombuffer(content, np.uint8))
    assert loaded.keys() == arrays.keys()
    assert_holds(loaded, arrays)


def test_big_endian_values_survive():
    content = b"".join(encode_tensors({"a": np.array([1, 300], ">i4")}))
    assert safetensors.numpy.load(content)["a"].tolist() == [1, 300]


def test_a_contiguous_array_is_written_without_a_copy():
    table = np.ones((100, 16), np.float32)
    assert np.shares_memory(np.asarray(encode_tensors({"table": table})[-1]), table)


@pytest.mark.parametrize("kept", [0, 4, 30, -4])
def test_a_cut_file_is_refused(kept):
    content = b"".join(encode_tensors({"a": np.ones(8, np.float32)}))
    with pytest.raises(ValueError, match=r"cut short|reshape"):
        decode_tensors(np.frombuffer(content[:kept], np.uint8))
