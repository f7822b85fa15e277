"""A timeline that grows with a run, and answers at any point as a whole replay of the records so far would."""

from collections.abc import Callable

from xpusim.schema.profile import Profile
from xpusim.schema.records import Record
from xpusim.timing.cost import Estimate
from xpusim.timing.engine import Engine
from xpusim.timing.graph import BOOKKEEPING, Graph, Node
from xpusim.timing.uncontended import Uncontended

_NODES_BETWEEN_COMMITS = 256


class Timeline:
    """`on_timed` hears of each node that gets a start and an end, and again whenever they may have changed."""

    def __init__(self, profile: Profile, on_timed: Callable[[Node], object] = lambda node: None) -> None:
        self._on_timed = on_timed
        self._graph = Graph(profile.host)
        self._engine = Engine(self._graph, profile)
        self._uncontended = Uncontended(profile.host)
        self._nodes = 0
        self._elapsed_us = 0.0
        self._unsettled = 0
        """How many nodes have come since every node last had its times."""
        self._has_given_up = False

    def add(self, index: int, record: Record, estimate: Estimate | None) -> None:
        if type(record) in BOOKKEEPING and record.host in self._graph.latest:
            return
        node = self._graph.add(index, record, estimate)
        self._engine.admit(node)
        if not self._unsettled and not self._has_given_up and self._uncontended.place(node):
            self._elapsed_us = max(self._elapsed_us, node.end_us, node.returned_us)
            self._on_timed(node)
        else:
            self._unsettled += 1
        self._nodes += 1
        if self._nodes % _NODES_BETWEEN_COMMITS == 0:
            self._commit()

    def now_us(self, host: int) -> float:
        last = self._graph.clock_of(host)
        if self._unsettled:
            self._commit()
            self._report(self._engine.run(last))
            # Settled, hosts that are far apart in time no longer send the engine back and forth between them.
            if not self._graph.has_one_host and self._unsettled >= self._nodes - self._engine.turn:
                self.settle()
        return last.returned_us

    def elapsed_us(self) -> float:
        """The time at which every host and every stream has finished."""
        self.settle()
        return self._elapsed_us

    def settle(self) -> None:
        """Gives every node the times that it has if no more records come."""
        if self._unsettled:
            self._commit()
            self._report(self._engine.run())
            self._elapsed_us, self._unsettled = self._engine.finish_us, 0
            self._has_given_up = self._engine.has_given_up

    def _commit(self) -> None:
        """With several hosts, one that is behind can still change anything, so nothing is let go."""
        if self._graph.has_one_host:
            ended = self._engine.commit()
            self._report(ended)
            for node in ended:
                self._graph.forget(node)

    def _report(self, ended: list[Node]) -> None:
        if self._unsettled:
            for node in ended:
                self._uncontended.note(node)
                self._on_timed(node)
