"""Isolation, fairness and memory under load. `python -m benchmarks crowd` measures the throughput."""

import pytest

from benchmarks.harness import running_app
from benchmarks.speed import crowd


@pytest.mark.parametrize("seconds", [4, pytest.param(crowd.DURATION_SECONDS, marks=pytest.mark.slow)])
def test_concurrent_visitors_get_their_own_photos_at_similar_rates(app_url, portrait, seconds):
    result = crowd.run_load_test(app_url, crowd.create_tinted_photos(portrait, crowd.VISITOR_COUNT), seconds)
    assert (result.error_count, result.wrong_photo_count) == (0, 0)
    assert min(result.rates) > 0.4 * max(result.rates)


@pytest.mark.slow
def test_full_server_evicts_sessions_and_releases_their_memory(portrait):
    (photo,) = crowd.create_tinted_photos(portrait, 1)
    with running_app("--public") as app:
        crowd.run_short_visits(app.url, photo, 20)
        baseline_mb = crowd.measure_idle_memory_mb(app)
        session_count, peak_mb = crowd.fill_session_store(app, photo)
        assert 50 < session_count <= 100 and peak_mb < baseline_mb + 2000
        crowd.run_short_visits(app.url, photo, crowd.SHORT_VISIT_COUNT)
        assert crowd.measure_idle_memory_mb(app) < 1.15 * baseline_mb
