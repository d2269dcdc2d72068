"""Holds a stand-in against its original."""

import numpy as np


def assert_same(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), (ours, theirs)
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


def assert_same_failure(action, ours, theirs):
    """What catches the original's exception must catch ours."""
    kinds = []
    for module in (ours, theirs):
        try:
            action(module)
        except Exception as error:
            kinds.append(type(error))
    assert len(kinds) == 2, kinds
    assert kinds[1].__name__ in [kind.__name__ for kind in kinds[0].__mro__], kinds
