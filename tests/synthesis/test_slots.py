import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.synthesis.slots import Share, Slots


class Engine:
    """Each segment holds its slot until it is cancelled."""

    def __init__(self, count):
        self.slots, self.shares, self.running, self.tasks = Slots(count), {}, [], {}

    async def ask(self, *segments, needed_in=None):
        """A segment's name is its request's letter and a number."""

        async def hold(name):
            async with self.slots.slot(self.shares.setdefault(name[0], Share()), lambda now: needed_in):
                self.running.append(name)
                try:
                    await asyncio.Future()
                finally:
                    self.running.remove(name)

        self.tasks |= {name: asyncio.create_task(hold(name)) for name in segments}
        await self.end()

    async def end(self, *segments):
        for name in segments:
            self.tasks.pop(name).cancel()
        for _ in range(3):
            await asyncio.sleep(0)


def test_a_first_segment_finds_room_and_a_freed_slot_goes_to_who_holds_fewest():
    async def run():
        engine = Engine(4)
        await engine.ask("a0", "a1", "a2", "a3", "a4")
        assert engine.running == ["a0", "a1", "a2"]
        await engine.ask("b0", "b1")
        assert engine.running == ["a0", "a1", "a2", "b0"]
        await engine.end("a0", "b0")
        assert engine.running == ["a1", "a2", "b1"]

    asyncio.run(run())


def test_a_flood_of_new_requests_does_not_starve_one_that_is_playing():
    async def run():
        engine = Engine(4)
        await engine.ask("a0", "b0", "c0", "d0", "e0", "a1", "a2")
        await engine.end("a0")
        assert engine.running == ["b0", "c0", "d0", "e0", "a1"]

    asyncio.run(run())


@pytest.mark.parametrize(("needed_in", "admitted"), [(4, ["a1", "a2"]), (600, []), (None, [])])
def test_in_a_flood_only_segments_that_a_listener_reaches_soon_start_early(needed_in, admitted):
    async def run():
        engine = Engine(4)
        await engine.ask("a0", "b0", "c0", "d0", "b1")
        await engine.ask("a1", "a2", needed_in=needed_in)
        assert engine.running == ["a0", "b0", "c0", "d0", *admitted]

    asyncio.run(run())


@pytest.mark.parametrize(("needed_in", "admitted"), [(4, ["b1"]), (600, []), (None, [])])
def test_a_listener_whose_request_holds_no_slot_gets_one_though_all_are_taken(needed_in, admitted):
    async def run():
        engine = Engine(1)
        await engine.ask("a0", "b0")
        await engine.ask("a1", needed_in=1)
        await engine.end("b0")
        await engine.ask("b1", "b2", needed_in=needed_in)
        assert engine.running == ["a0", "a1", *admitted]

    asyncio.run(run())


def test_a_freed_slot_goes_to_the_listener_who_needs_it_first():
    async def run():
        engine = Engine(1)
        await engine.ask("a0", "b0", "c0")
        await engine.ask("a1", needed_in=1)
        await engine.ask("b1", needed_in=7)
        await engine.ask("c1", needed_in=3)
        await engine.end("a1")
        assert engine.running[3:] == ["c1"]

    asyncio.run(run())


@given(st.integers(2, 9), st.lists(st.one_of(st.sampled_from("abcd"), st.integers(0, 99)), max_size=40))
def test_only_a_listeners_next_segment_ever_queues_in_the_engine_and_no_slot_is_lost(count, moves):
    async def run():
        engine, firsts = Engine(count), {}
        for number, move in enumerate(moves):
            if isinstance(move, str):
                firsts.setdefault(move, f"{move}{number}")
                await engine.ask(f"{move}{number}", needed_in=5 if move in "ab" else None)
            elif engine.tasks:
                await engine.end(list(engine.tasks)[move % len(engine.tasks)])
            later = set(engine.running) - set(firsts.values())
            assert len(later) <= count + len({name[0] for name in later} & set("ab"))
            assert set(firsts.values()) & engine.tasks.keys() <= set(engine.running)
        while engine.tasks:
            assert engine.running
            await engine.end(engine.running[0])
        assert not any(share.held for share in engine.shares.values())

    asyncio.run(run())
