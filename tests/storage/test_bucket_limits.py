"""What the bucket drivers make of their services' limits and errors. No request is sent."""

import pytest
from gcsfs.credentials import GoogleCredentials
from gcsfs.retry import HttpError
from google.auth import credentials, exceptions

from arrayfeed.storage.drivers.gcs import GcsDriver
from arrayfeed.storage.drivers.s3 import S3Driver


@pytest.mark.parametrize("size", [2**20, 79 * 2**30, 5 * 2**40])
def test_an_upload_stays_within_the_parts_that_s3_allows(size):
    part = S3Driver("s3", "anonymous", {})._upload_options(size)["chunksize"]
    assert 5 * 2**20 <= part <= 5 * 2**30 and part * 10_000 >= size


def refreshing(retryable=False, cause=None):
    """What gcsfs raises when a token cannot be refreshed."""

    class Failing(credentials.Credentials):
        def refresh(self, request):
            raise exceptions.RefreshError("no token", retryable=retryable) from cause

    with pytest.raises(HttpError) as caught:
        GoogleCredentials("project", "full_control", Failing()).maybe_refresh()
    return caught.value


def test_only_a_lasting_failure_to_refresh_a_token_is_a_lack_of_permission():
    status = GcsDriver("gs", "anonymous", {})._status
    assert status(refreshing()) == 401
    assert status(refreshing(retryable=True)) == 503
    assert status(refreshing(cause=exceptions.TransportError("no route"))) == 503
