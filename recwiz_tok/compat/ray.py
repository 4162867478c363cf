"""Ray's private names."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock


@contextmanager
def on_loopback_only() -> Iterator[None]:
    """For `ray.init`. Even with no dashboard, Ray would start an API server that queries cloud metadata hosts."""
    with (
        mock.patch("ray._private.node.Node.start_api_server"),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        yield
