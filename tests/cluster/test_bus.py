"""What the services rely on RabbitMQ for."""

import pytest

from plaquemap import InputError
from plaquemap.cluster.bus import BUS_ERRORS, Bus, parse_url
from stack.process import wait_until


@pytest.fixture
def parameters(rabbitmq):
    return parse_url(rabbitmq.new_url())


def test_a_lock_has_one_holder_who_hears_knocks_and_loses_it_with_the_connection(parameters):
    with Bus(parameters) as other:
        with pytest.raises(BUS_ERRORS), Bus(parameters) as bus, bus.lock("task", "a") as held:
            with other.lock("task", "a") as refused:
                assert refused is None
            assert (other.knock("b"), held.heard_knock()) == (False, False)
            assert (other.knock("a"), held.heard_knock()) == (True, True)
            bus.__exit__()
            held.heard_knock()
        wait_until(lambda: not other.knock("a"), "the lock to be freed")
        with other.lock("task", "a") as taken:
            assert taken


def test_a_message_that_no_queue_takes_is_an_error_and_its_cause_is_not_acknowledged(parameters):
    with Bus(parameters) as bus:
        bus.publish("detect", b"cause")
        bus.consume("detect", prefetch=1)
        deliveries = bus.receive(60)
        bus.publish("nowhere", b"answer")
        with pytest.raises(BUS_ERRORS, match="no queue takes"):
            bus.acknowledge(deliveries)
    with Bus(parameters) as bus:
        bus.consume("detect", prefetch=1)
        assert [(each.body, each.redelivered) for each in bus.receive(60)] == [(b"cause", True)]


@pytest.mark.parametrize(
    "url", ["me:secret@host", "amqp://me:secret@host:port", "amqp://me:secret@host/?colour=red"]
)
def test_a_wrong_address_is_refused_without_showing_the_password(url):
    with pytest.raises(InputError, match="PLAQUEMAP_BUS_URL") as refusal:
        parse_url(url)
    assert "secret" not in str(refusal.value)
    assert refusal.value.__context__ is None
