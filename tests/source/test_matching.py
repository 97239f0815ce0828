import pytest

from tests.source.layouts import LAYOUTS, found_in, write


@pytest.mark.parametrize("title", LAYOUTS)
def test_the_marked_line_is_found_and_nothing_is_guessed(title, tmp_path):
    expected = write(tmp_path, LAYOUTS[title].files)
    assert found_in(tmp_path, LAYOUTS[title]) == expected
