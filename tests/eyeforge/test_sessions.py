"""Expiry and eviction of photo sessions."""

from contextlib import suppress

import pytest

from eyeforge.sessions import (
    EVICTION_GRACE_SECONDS,
    IDLE_TIMEOUT_SECONDS,
    MAX_PHOTOS_PER_VISITOR,
    BusyError,
    PhotoSession,
    SessionExpiredError,
    SessionStore,
)


def add_session(store, fitting, visitor_id="", has_visitor_cookie=True, replaced_token=""):
    return store.add(PhotoSession(fitting, fitting, visitor_id, has_visitor_cookie), replaced_token)


def has_session(store, token):
    with suppress(SessionExpiredError):
        return bool(store.get(token))
    return False


def test_only_idle_sessions_expire(fitting):
    now = [0.0]
    store = SessionStore(clock=lambda: now[0])
    idle_token = add_session(store, fitting)
    active_token = add_session(store, fitting)
    now[0] = IDLE_TIMEOUT_SECONDS - 1
    store.get(active_token)
    now[0] = IDLE_TIMEOUT_SECONDS + 1
    store.delete_expired()
    assert store.get(active_token).full_fitting is fitting
    with pytest.raises(SessionExpiredError):
        store.get(idle_token)


def test_full_store_rejects_a_session_only_during_the_grace_period(fitting):
    now = [0.0]
    store = SessionStore(max_session_count=1, clock=lambda: now[0])
    token = add_session(store, fitting, "first")
    with pytest.raises(BusyError):
        add_session(store, fitting, "second")
    token = add_session(store, fitting, "first", replaced_token=token)
    assert has_session(store, token) and len(store) == 1
    now[0] = EVICTION_GRACE_SECONDS
    assert has_session(store, add_session(store, fitting, "second")) and not has_session(store, token)


@pytest.mark.parametrize("has_visitor_cookie", [True, False])
def test_visitor_with_200_tabs_evicts_no_other_visitor(fitting, has_visitor_cookie):
    store = SessionStore()
    earlier_token = add_session(store, fitting, "earlier")
    tokens = [add_session(store, fitting, "many tabs", has_visitor_cookie) for _ in range(200)]
    later_token = add_session(store, fitting, "later")
    assert all(has_session(store, token) for token in (earlier_token, later_token, *tokens[-MAX_PHOTOS_PER_VISITOR:]))
    assert not has_session(store, tokens[0])
    assert len(store) == MAX_PHOTOS_PER_VISITOR + 2 or not has_visitor_cookie
