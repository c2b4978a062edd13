import pytest

from mmseg_mamba.utils.text import spreadsheet_text


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1", "@a", " =1+1", "\ta", "\ra"])
def test_what_a_spreadsheet_might_run_becomes_text(cell):
    assert spreadsheet_text(cell) == f"'{cell}"


def test_other_text_stays():
    assert spreadsheet_text(" a=b") == " a=b"
