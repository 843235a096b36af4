import pytest

from benchmarks.native_steps import compare_steps


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["gm12878", "airway", "fly", "yeast"])
def test_each_native_step_equals_the_stock_tool_on_its_own_input(public_data, name):
    data = public_data[name]
    rows = compare_steps(data.serial, data.genome, data.known_sites)
    assert len(rows) == (5 if data.known_sites else 3)
    assert all(row.compared > 0 and row.differing == 0 for row in rows), rows
