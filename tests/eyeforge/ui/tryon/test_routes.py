"""The Try on routes: monocular pupillary distances, the source of a design's sizes, and invalid requests."""

import json

import httpx
import pytest

from eyebase.images.image_files import encode_image
from glasses import Design, Prescription
from glasses.design.design import MAX_BYTES


@pytest.fixture(scope="module")
def client(app_url):
    with httpx.Client(base_url=app_url.rstrip("/") + "/tryon/", timeout=120) as client:
        yield client


@pytest.fixture(scope="module")
def token(client, portrait):
    return json.loads(client.post("photo", content=encode_image(portrait, ".png")).headers["X-About"])["token"]


@pytest.mark.parametrize("has_photo", [True, False])
def test_report_centres_each_lens_at_its_monocular_pd(client, token, models, has_photo):
    design = models.with_sizes(Design(), "52-18-140")
    edges_mm = []
    for pd in ("29/34", "34/29"):
        wearer_fields = {"pd": pd, "right": "-6", "left": "-6"}
        body = {"design": design.to_json(), "typed": wearer_fields, "token": token if has_photo else None}
        lines = client.post("report", json=body).json()["lines"]
        edges_mm.append([float(line.split("up to ")[1].split()[0]) for line in lines[-2:]])
    assert edges_mm[0] == edges_mm[1][::-1] and edges_mm[0][0] > edges_mm[0][1] + 1
    expected = models.report(Design(shape=design.shape, prescription=Prescription(-6, -6)), "29/34").lenses
    assert edges_mm[0] == pytest.approx([lens.edge_thickness_mm.max() for lens in expected], abs=0.05)


@pytest.mark.parametrize(("size", "expected_source"), [(0, "frame_size"), (1, None)])
def test_report_and_export_agree_on_typed_sizes_until_a_slider_moves(client, token, size, expected_source):
    design = client.post("resize", json={"design": {}, "sizes": "48-20-145"}).json()
    body = {"design": design | {"controls": {"size": size, "height": 0}}, "token": token, "suffix": ".svg"}
    assert client.post("report", json=body).json()["sizeSource"] == expected_source
    assert ("typed frame size" if expected_source else "are estimates") in client.post("export", json=body).text


@pytest.mark.parametrize(
    ("wearer_fields", "expected"), [({}, "are estimates"), ({"pd": "63"}, "typed pupillary distance")]
)
def test_saved_design_keeps_its_size_source_for_a_later_export(client, token, wearer_fields, expected):
    saved_design = client.post("keep", json={"design": {}, "typed": wearer_fields, "token": token}).json()
    reopened_design = client.post("reopen", content=saved_design["link"]).json()
    assert expected in client.post("export", json={"design": reopened_design, "suffix": ".svg"}).text


@pytest.mark.parametrize(
    ("path", "body", "expected_status", "expected_message"),
    [
        ("draw", "{}", 400, "holds no design"),
        ("draw", '{"design": {}, "typed": []}', 400, "holds no design"),
        ("draw", '{"design": {}, "side": NaN}', 400, "side is not a number"),
        ("draw", " " * (MAX_BYTES + 1), 413, "too large"),
        ("download", json.dumps({"design": {}, "pins": [{"design": {}}] * 7}), 400, "up to 6 designs"),
        ("photo?example=0&face=inf", "", 400, "face is not a number"),
        ("photo?same", "", 410, "add it again"),
    ],
    ids=["no design", "wrong type", "nan", "too large", "too many pins", "bad query", "no session"],
)
def test_invalid_request_gets_a_status_and_a_message(client, path, body, expected_status, expected_message):
    response = client.post(path, content=body)
    assert response.status_code == expected_status and expected_message in response.json()["message"]
    assert response.headers["cache-control"] == "no-store"


def test_render_with_a_superseded_serial_is_skipped(client, token):
    responses = [client.post("draw", json={"design": {}, "token": token, "serial": serial}) for serial in (2, 1, 0)]
    assert [response.status_code for response in responses] == [200, 204, 200]
