import gc
import weakref

import pytest

from evenhand.core.garbage import NEW_OBJECTS, importing
from evenhand.llm.gateway import gather


@pytest.mark.parametrize(("own", "during"), [(700, NEW_OBJECTS), (0, 0), (10 * NEW_OBJECTS, 10 * NEW_OBJECTS)])
async def test_a_job_collects_seldom_and_leaves_the_collector_as_it_was(own, during):
    async def fail(_):
        raise LookupError(gc.get_threshold()[0])

    before = gc.get_threshold()
    gc.set_threshold(own)
    try:
        with pytest.raises(LookupError, match=f"^{during}$"):
            await gather([1], fail)
        assert gc.get_threshold()[0] == own
    finally:
        gc.set_threshold(*before)


def test_a_cycle_that_is_older_than_an_import_is_still_collected():
    class Node:
        pass

    node = Node()
    node.itself, watch = node, weakref.ref(node)
    with pytest.raises(ImportError), importing():
        raise ImportError
    del node
    gc.collect()
    assert gc.isenabled() and watch() is None
