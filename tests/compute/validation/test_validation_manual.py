from tests.test_manual import run_python_examples


def test_manual_examples_correct_the_fraction():
    low, high = run_python_examples("docs/validation.md")["estimate"].intervals[1]
    assert low < 0.3 < high < 0.45
