import io

import pytest
from minio import Minio, S3Error

from stack.minio import REGION


def test_the_services_keys_cannot_change_raw_data(site):
    site.minio.client.put_object("inbox", "mouse/raw.tif", io.BytesIO(b"raw"), 3)
    service = Minio(site.minio.address, *site.service_keys.values(), secure=False, region=REGION)
    with pytest.raises(S3Error, match="AccessDenied"):
        service.put_object("inbox", "mouse/raw.tif", io.BytesIO(b"new"), 3)
    with pytest.raises(S3Error, match="AccessDenied"):
        service.remove_object("inbox", "mouse/raw.tif")
    assert service.get_object("inbox", "mouse/raw.tif").data == b"raw"
    service.put_object("results", "mouse/table.csv", io.BytesIO(b"id"), 2)
    service.remove_object("results", "mouse/table.csv")
