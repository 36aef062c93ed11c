"""The exchanges and queues. Every service declares them all, so any may start first."""

from typing import TYPE_CHECKING, Any

from plaquemap.cluster.messages import SERVICES

if TYPE_CHECKING:
    from pika.adapters.thread_safe_connection import Channel

WORK = "plaquemap.work"
"""A direct exchange. Each routing key leads to the queue of that name."""
COORDINATOR, DEAD = "coordinator", "dead"
EVENTS = "events"
"""The store publishes to the fanout exchange that has this queue's name."""
DOORS = "plaquemap.doors"
"""A direct exchange that leads to locks. A task's door is its sample, and a knock interrupts it."""

CRASH_LIMIT = 20
"""How often a task may be cut off by a crash or a lost connection, and be delivered again."""
_LONGEST_TASK_MS = 24 * 3600 * 1000
_MOST_EVENTS = 100_000


def queue_name(route: str) -> str:
    return f"plaquemap.{route}"


def declare(channel: Channel) -> None:
    channel.exchange_declare(WORK, "direct", durable=True)
    channel.exchange_declare(DOORS, "direct", durable=True)
    for route in (*SERVICES, COORDINATOR, DEAD):
        limited = {"x-delivery-limit": CRASH_LIMIT, "x-dead-letter-routing-key": DEAD}
        _quorum(channel, queue_name(route), limited | _ONWARD if route in SERVICES else {})
        channel.queue_bind(queue_name(route), WORK, route)
    # Events only save time: a listing finds whatever a dropped one would have told.
    _fanned_in(channel, queue_name(EVENTS), {"x-max-length": _MOST_EVENTS})


def declare_delay(channel: Channel, seconds: float) -> str:
    """An exchange that holds each message back, and then passes it on under its routing key."""
    milliseconds = round(seconds * 1000)
    name = queue_name(f"delay.{milliseconds}")
    _fanned_in(channel, name, {"x-message-ttl": milliseconds} | _ONWARD)
    return name


# Without the last two, the broker may lose a message that it passes on.
_ONWARD: dict[str, Any] = {
    "x-dead-letter-exchange": WORK,
    "x-dead-letter-strategy": "at-least-once",
    "x-overflow": "reject-publish",
}


def _fanned_in(channel: Channel, name: str, arguments: dict[str, Any]) -> None:
    channel.exchange_declare(name, "fanout", durable=True)
    _quorum(channel, name, arguments)
    channel.queue_bind(name, name, "")


def _quorum(channel: Channel, name: str, arguments: dict[str, Any]) -> None:
    usual = {
        "x-queue-type": "quorum",
        "x-delivery-limit": -1,
        "x-consumer-timeout": _LONGEST_TASK_MS,
    }
    channel.queue_declare(name, durable=True, arguments=usual | arguments)
