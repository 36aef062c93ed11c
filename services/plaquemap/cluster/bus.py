"""One connection to RabbitMQ: confirmed publishing, deliveries, and locks.

pika keeps up the heartbeats on a thread of its own. A `Bus` is used from one thread, and is of no
use after it has raised one of `BUS_ERRORS`.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import pika
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError, ChannelClosedByBroker
from pydantic import BaseModel

from plaquemap.cluster import topology
from plaquemap.cluster.messages import digest
from plaquemap.core.errors import InputError

BUS_ERRORS = (AMQPError, AMQPConnectorException, OSError)
_RESOURCE_LOCKED = 405
_URGENT = 5
_CONFIRM_SECONDS = 120
# The broker frees a silent connection's locks after 60 s. Their holder must give up sooner.
_ANSWER_SECONDS = 20


@dataclass(frozen=True)
class Delivery:
    route: str
    tag: int
    body: bytes
    redelivered: bool


def parse_url(url: str) -> pika.URLParameters:
    with contextlib.suppress(ValueError, TypeError, IndexError, SyntaxError):
        if url.startswith(("amqp://", "amqps://")):
            return pika.URLParameters(url)
    raise InputError(
        "PLAQUEMAP_BUS_URL is wrong: give amqp://USER:PASSWORD@HOST:PORT/VHOST, with any special "
        "character in the password percent-encoded."
    )


class Bus:
    def __init__(self, parameters: pika.URLParameters) -> None:
        self._parameters = parameters
        self._deliveries: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
        self._consumers: list[str] = []
        self._delays: dict[float, str] = {}
        self._answered = threading.Condition()
        self._published, self._last_knock, self._returned = 0, 0, 0
        self._unconfirmed: set[int] = set()
        self._trouble = ""

    def __enter__(self) -> Self:
        self._connection = pika.Connection(self._parameters, work_queue_maxsize=100_000)
        try:
            self._channel, self._locks = self._connection.channel(), self._connection.channel()
            topology.declare(self._channel)
            self._channel.confirm_delivery(self._on_confirm)
            self._channel.add_on_return_callback(self._on_return)
            self._channel.add_on_cancel_callback(self._on_cancel)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.abort()

    def check(self) -> None:
        if self._trouble or not (self._channel.is_open and self._locks.is_open):
            raise AMQPError(self._trouble or "the connection was closed")

    def publish(
        self, route: str, message: BaseModel | bytes, urgent: bool = False, delay_s: float = 0
    ) -> None:
        """It may yet be lost until `confirm` returns. An urgent one overtakes the others."""
        if delay_s and delay_s not in self._delays:
            self._delays[delay_s] = topology.declare_delay(self._channel, delay_s)
        body = message if isinstance(message, bytes) else message.model_dump_json().encode()
        self._send(self._delays.get(delay_s, topology.WORK), route, body, urgent)

    def confirm(self) -> None:
        """Wait until the broker has all that was published on its disks."""
        deadline = time.monotonic() + _CONFIRM_SECONDS
        with self._answered:
            while self._unconfirmed:
                self.check()
                if time.monotonic() > deadline:
                    raise AMQPError("the broker does not confirm; its memory or disk may be full")
                self._answered.wait(0.1)
        self.check()

    def consume(self, route: str, prefetch: int) -> None:
        def deliver(_: object, method: Any, __: object, body: bytes) -> None:
            self._deliveries.put(Delivery(route, method.delivery_tag, body, method.redelivered))

        self._channel.basic_qos(prefetch_count=prefetch)
        self._consumers.append(self._channel.basic_consume(topology.queue_name(route), deliver))

    def stop_consuming(self) -> None:
        while self._consumers:
            self._channel.basic_cancel(self._consumers.pop())

    def receive(self, seconds: float) -> list[Delivery]:
        """All that has arrived, after waiting this long at most for the first."""
        self.check()
        try:
            first = self._deliveries.get(timeout=seconds)
        except queue.Empty:
            return []
        return [first, *(self._deliveries.get() for _ in range(self._deliveries.qsize()))]

    def is_empty(self, route: str) -> bool:
        """Whether no message is waiting for a consumer."""
        answer = self._channel.queue_declare(topology.queue_name(route), passive=True)
        return not answer.method.message_count

    def acknowledge(self, deliveries: list[Delivery]) -> None:
        """Only once whatever was published in answer to them is safe."""
        self.confirm()
        for delivery in deliveries:
            self._channel.basic_ack(delivery.tag)

    def give_back(self, delivery: Delivery) -> None:
        """Counts towards the queue's crash limit."""
        self._channel.basic_reject(delivery.tag, requeue=True)

    @contextlib.contextmanager
    def lock(self, name: str, door: str) -> Iterator[Lock | None]:
        """None if another connection holds it. Its holder can hear a `knock` at `door`.

        A lock is an exclusive queue, so the broker frees it the moment that its holder dies.
        """
        queue_name = topology.queue_name(f"lock.{name}")
        try:
            self._locks.queue_declare(queue_name, exclusive=True, arguments={"x-max-length": 1})
        except ChannelClosedByBroker as refusal:
            if refusal.reply_code != _RESOURCE_LOCKED:
                raise
            self._locks = self._connection.channel()
        else:
            self._locks.queue_bind(queue_name, topology.DOORS, digest(door.encode()))
            yield Lock(self, queue_name)
            self._locks.queue_delete(queue_name)
            return
        yield None

    def knock(self, door: str) -> bool:
        """Whether any lock with this door is held."""
        returned, self._last_knock = self._returned, self._published + 1
        self._send(topology.DOORS, digest(door.encode()), b"", urgent=False)
        self.confirm()
        return self._returned == returned

    def _send(self, exchange: str, route: str, body: bytes, urgent: bool) -> None:
        properties = pika.BasicProperties(
            content_type="application/json",
            delivery_mode=pika.DeliveryMode.Persistent,
            priority=_URGENT if urgent else 0,
        )
        with self._answered:
            self._published += 1
            self._unconfirmed.add(self._published)
        # Unless it is mandatory, a message that no queue takes is confirmed and lost.
        self._channel.basic_publish(exchange, route, body, properties, mandatory=True)

    def _on_confirm(self, frame: Any) -> None:
        answer, last = frame.method, frame.method.delivery_tag
        with self._answered:
            covered = {n for n in self._unconfirmed if n <= last} if answer.multiple else {last}
            # A knock is refused by a lock that is just going, which still counts as held.
            if isinstance(answer, pika.spec.Basic.Nack) and covered - {self._last_knock}:
                self._trouble = "the broker refused a message"
            self._unconfirmed -= covered
            self._answered.notify()

    def _on_return(self, _: object, method: Any, *__: object) -> None:
        """Comes before the message's confirm."""
        if method.exchange == topology.DOORS:
            self._returned += 1
        else:
            self._trouble = f"no queue takes messages for {method.routing_key}"

    def _on_cancel(self, _: object) -> None:
        self._trouble = "a queue was deleted"


@dataclass(frozen=True)
class Lock:
    _bus: Bus
    _queue: str

    def heard_knock(self) -> bool:
        """Raises unless the broker answers, which shows that the lock is still held."""
        self._bus.check()
        method, *_ = self._bus._locks.basic_get(self._queue, True, _ANSWER_SECONDS)
        return method is not None
