import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from v1circuits import workers
from v1circuits.errors import V1CircuitsError
from v1circuits.runtime.installation import releases
from v1circuits.runtime.threads import limit_blas, thread_map


def blas(_=None):
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def _three_threads():
    with limit_blas(1):
        if not blas():
            pytest.skip("this BLAS has no setting for its threads")
    with threadpool_limits(3, "blas"):
        yield


def test_blas_is_restored_when_the_first_of_two_calls_ends_first():
    first, second = thread_map(abs, [1]), thread_map(abs, [1])
    next(first), next(second)
    first.close()
    assert blas() == {1}
    with limit_blas(2):
        second.close()
        assert blas() == {2}
    assert blas() == {3}


def test_a_clusters_task_restores_blas_and_refuses_other_code():
    item, same = workers._Parcel(0), workers._Parcel(releases())
    assert workers._on_one_core(blas, item, same) == {1} and blas() == {3}
    with pytest.raises(V1CircuitsError, match="a worker has another v1circuits"):
        workers._on_one_core(blas, item, workers._Parcel({"v1circuits": "source 0"}))
