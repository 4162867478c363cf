import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def free_the_tokenizers():
    """A tokenizer is a few objects that hold many megabytes, so the collector would seldom run by itself."""
    yield
    gc.collect()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("RECWIZ_TEST_DATA"):
        pytest.skip("RECWIZ_TEST_DATA does not name the folder of public data sets")
    return Path(os.environ["RECWIZ_TEST_DATA"]).resolve()
