"""A collector that answers real queries from the ads that a test gives it."""

from functools import partial

from negotiator.matching.single.evaluate import evaluate
from protocol.ad import Ad
from protocol.commands import Command, Level
from protocol.server import CommandServer
from protocol.transport.listeners import bind_tcp
from tests.protocol.peers import security


class FakeCollector:
    def __init__(self, clock, submitters):
        self.public, self.private = {}, {}
        """Lists of ads, by machine."""
        self.extra_submitters = []
        self.whole_ads_sent = []
        """The names of the slot ads that were sent with more than their identity."""
        self.private_ads_sent = []
        self.skew = 0
        """By how much its clock is ahead of the negotiator's."""
        self.before_answer = lambda command: None
        self._clock, self._submitters, self._sequence = clock, submitters, 0
        self._server = CommandServer(security())
        slot_queries = Command.QUERY_STARTD_ADS, Command.QUERY_STARTD_PVT_ADS
        for command in (*slot_queries, Command.QUERY_MULTIPLE_PVT_ADS, Command.QUERY_SCHEDD_ADS):
            self._server.register(command, Level.READ, partial(self._answer, command))
        self._server.listen(bind_tcp("127.0.0.1"))
        self.address = self._server.address

    @property
    def now(self):
        return int(self._clock.time()) + self.skew

    def close(self):
        self._server.close()

    def update(self, machine, public, claim_ids):
        """Replace one machine's ads. `claim_ids` has one for each public ad."""
        self._sequence += 1
        version = Ad.of(LastHeardFrom=self.now, UpdateSequenceNumber=self._sequence)
        self.public[machine] = [ad.updated(version) for ad in public]
        self.private[machine] = [
            Ad.of(Name=ad.string("Name"), MyAddress=ad.string("StartdIpAddr"), ClaimId=claim_id).updated(version)
            for ad, claim_id in zip(public, claim_ids, strict=True)
        ]

    async def _answer(self, command, stream):
        query = (await stream.receive()).ad()
        self.before_answer(command)
        ads = [_projected(ad, query) for ad in self._table(command) if self._satisfies(ad, query)]
        if command == Command.QUERY_STARTD_ADS:
            self.whole_ads_sent += [ad.string("Name") for ad in ads if "State" in ad]
        if command == Command.QUERY_STARTD_PVT_ADS:
            self.private_ads_sent += [ad.string("Name") for ad in ads]
        await stream.send(*(value for ad in ads for value in (1, ad)), 0)

    def _table(self, command):
        if command == Command.QUERY_SCHEDD_ADS:
            return []
        if command == Command.QUERY_MULTIPLE_PVT_ADS:
            return [*self.extra_submitters, *self._submitters()]
        return [
            ad for ads in (self.public if command == Command.QUERY_STARTD_ADS else self.private).values() for ad in ads
        ]

    def _satisfies(self, ad, query):
        return evaluate(query["Requirements"], ad, None, self.now) is True


def _projected(ad, query):
    names = (evaluate(query.text("Projection") or '""', ad) or "").split()
    return Ad({name: ad[name] for name in names if name in ad}) if names else ad
