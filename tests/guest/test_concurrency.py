"""asyncio and threads, on one stack."""

import textwrap
import threading

import pytest

from tests.cage.scripted import run
from tests.support.packages import PURE
from tests.support.server import Reply
from tests.support.steps import approve, paths, program

IMPORTS = "import asyncio, queue, threading, time\nfrom concurrent.futures import *\n"


def ran(source, **options):
    return run(IMPORTS + textwrap.dedent(source), {"sleep": {}}, **options)


def slept(finished):
    return [payload["seconds"] for payload in finished.sent("sleep")]


def test_tasks_sleep_side_by_side_and_timeouts_fire():
    finished = ran("""
        async def after(seconds):
            return await asyncio.sleep(seconds, seconds)
        async def main(args):
            order = [await each for each in asyncio.as_completed([after(3), after(1)])]
            try:
                await asyncio.wait_for(after(60), 0.5)
            except TimeoutError:
                order.append("late")
            task = asyncio.create_task(after(0.05))
            while not task.done():
                await asyncio.sleep(0)
            nested = await asyncio.to_thread(asyncio.run, after(0))
            return order, nested
    """)
    assert (finished.error, finished.value) == (None, [[1, 3, "late"], 0])
    assert slept(finished) == [1, 2, 0.5]
    assert not finished.sent("time.now")


def test_pools_and_threads_run_in_order():
    finished = ran("""
        local, seen, jobs = threading.local(), [], queue.Queue()
        def worker():
            while True:
                seen.append(jobs.get())
                jobs.task_done()
        def poller():
            while True:
                time.sleep(1)
        def main():
            with ThreadPoolExecutor(4, initializer=lambda: setattr(local, "n", 10)) as pool:
                sums = list(pool.map(lambda n: n + local.n, range(3)))
                failed = type(pool.submit(divmod, 1, 0).exception()).__name__
            for _ in range(2):
                threading.Thread(target=worker, daemon=True).start()
            for n in range(3):
                jobs.put(n)
            jobs.join()
            threads = [threading.Thread(target=seen.append, args=[name]) for name in "ab"]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            threading.Thread(target=poller, daemon=True).start()
            threading.Thread(target=print, args=["never joined"]).start()
            cancelled = threading.Timer(5, print, ["cancelled"])
            cancelled.start()
            cancelled.cancel()
            return sums, failed, hasattr(local, "n"), seen, threads[0].is_alive()
    """)
    assert finished.error is None, finished.error
    assert finished.value == [[10, 11, 12], "ZeroDivisionError", False, [0, 1, 2, "a", "b"], False]
    assert (finished.prints, slept(finished)) == (["never joined"], [])


def test_the_thread_pool_of_multiprocessing():
    finished = ran("""
        from multiprocessing.dummy import Pool
        def main():
            with Pool(3) as pool:
                later = pool.map_async(abs, [-1, -2], callback=print)
                return pool.starmap(pow, [(2, 3)]), pool.apply(abs, [-4]), later.get(1)
    """)
    assert (finished.error, finished.value, finished.prints) == (None, [[8], 4, [1, 2]], ["[1, 2]"])


def test_waiting_for_a_thread_by_event_or_by_polling():
    finished = ran("""
        def main():
            event, done = threading.Event(), []
            timed_out = not event.wait(0.25)
            threading.Timer(3, event.set).start()
            event.wait()
            threading.Thread(target=done.append, args=[1]).start()
            while not done:
                time.sleep(1)
            return timed_out
    """)
    assert (finished.error, finished.value, slept(finished)) == (None, True, [0.25, 3, 1, 1, 1])


def test_a_thread_that_fails_or_cannot_wait_says_so_and_the_program_goes_on():
    finished = ran("""
        def main():
            for target in (lambda: 1 / 0, threading.Event().wait):
                thread = threading.Thread(target=target)
                thread.start()
                thread.join()
            return "on"
    """)
    printed = "\n".join(finished.prints)
    assert finished.value == "on"
    assert "ZeroDivisionError" in printed and "one at a time" in printed


WORKER = """
    jobs, done = queue.Queue(2), []
    def work():
        while (job := jobs.get()) not in (None, "stop"):
            time.sleep(1)
            done.append(job)
            jobs.task_done()
    worker = threading.Thread(target=work, daemon=True)
    def main():
        worker.start()
        for job in range(3):
            jobs.put(job)
        jobs.join()
        ENDING
        return done
"""


@pytest.mark.parametrize("ending", ["", "jobs.put(None)", "jobs.put('stop'); worker.join()"])
def test_a_daemon_on_a_small_queue_does_every_job(ending):
    finished = ran(WORKER.replace("ENDING", ending))
    assert (finished.error, finished.value) == (None, [0, 1, 2])


@pytest.mark.parametrize(
    "ending",
    [
        "jobs.put(3); time.sleep(5)",
        "jobs.put(3); jobs.join()",
        "jobs.put(3); jobs.put('stop'); worker.join()",
    ],
)
def test_a_job_that_no_worker_is_left_to_do_fails_the_run(ending):
    assert "--sandbox" in ran(WORKER.replace("ENDING", ending)).error["message"]


def test_a_daemon_that_is_ended_before_the_program_is_named():
    finished = ran("""
        ready = threading.Event()
        threading.Thread(target=lambda: (ready.set(), time.sleep(1)), daemon=True).start()
        ready.wait()
    """)
    assert finished.error is None and "was ended early" in finished.prints[0]


def test_a_queues_timeout_does_not_depend_on_how_long_a_record_takes():
    finished = ran("""
        def main():
            items = queue.Queue()
            threading.Thread(target=items.put, args=["made"]).start()
            first = items.get(timeout=0.25)
            try:
                items.get(timeout=0.25)
            except queue.Empty:
                return first
    """)
    assert (finished.value, finished.effects) == ("made", [("sleep", {"seconds": 0.25})])


def test_a_producer_that_was_ended_is_not_taken_to_be_finished(home):
    finished = home.run("""
        import queue, threading, time
        items = queue.Queue()
        def produce():
            for item in range(3):
                items.put(item)
                time.sleep(0.01)
        threading.Thread(target=produce, daemon=True).start()
        try:
            while True:
                items.get(timeout=0.05)
        except queue.Empty:
            pass
    """)
    assert "before its work was done" in finished.error["message"]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("queue.SimpleQueue().get()", "would never end"),
        ("lock = threading.Lock(); lock.acquire(); lock.acquire()", "would never end"),
        ("asyncio.run(asyncio.Event().wait())", "would never end"),
        ("asyncio.run(asyncio.open_connection('localhost', 1))", "no sockets"),
        ("asyncio.run(asyncio.create_subprocess_exec('true'))", "subprocess.run"),
        ("import smtplib; smtplib.SMTP_SSL('localhost')", "no sockets"),
        ("import socket; socket.socket()", "no sockets"),
        ("import socket; socket.gethostbyname('localhost')", "no sockets"),
        ("import select; select.select([], [], [], 1)", "time.sleep"),
        ("import http.server as s; s.HTTPServer(('localhost', 0), None)", "no sockets"),
        ("import ssl; ssl.create_default_context().wrap_socket(None)", "https://"),
        ("import multiprocessing as m; m.Process().start()", "one process"),
        ("import multiprocessing as m; m.Pool()", "ThreadPoolExecutor"),
        ("ProcessPoolExecutor()", "ThreadPoolExecutor"),
    ],
)
def test_what_cannot_work_is_an_ordinary_exception(statement, reason):
    finished = ran(f"try:\n    {statement}\nexcept Exception as error:\n    print(error)")
    assert finished.error is None, finished.error
    assert reason in finished.prints[0]


def test_a_run_of_the_first_guest_has_no_threads_and_waits_without_a_record():
    source = """
        import threading
        print(threading.Event().wait(1))
        threading.Thread(target=print).start()
    """
    finished = run(source, guest_version=1)
    assert finished.effects == [("print", {"text": "False"})]
    assert finished.error["message"] == "can't start new thread"


ASYNC = """
import asyncio, httpx
async def main():
    async with httpx.AsyncClient(base_url=U) as client:
"""


def on_a_client(home, server, body, decide=None):
    source = f"U = {server.url!r}{ASYNC}{textwrap.indent(textwrap.dedent(body), ' ' * 8)}"
    return home.value(source, decide, packages=PURE)


def test_gather_is_one_batch_of_any_methods(home, server):
    together = threading.Barrier(2, timeout=20)
    server.routes["/a"] = server.routes["/b"] = lambda hit: str(together.wait() >= 0)
    body = """
        sent = client.get("/a"), client.get("/b"), client.post("/c"), client.delete("/d")
        return [reply.status_code for reply in await asyncio.gather(*sent)]
    """
    assert on_a_client(home, server, body, approve) == [200] * 4
    assert len({record["meta"]["batch"]["id"] for record in home.effects("http")}) == 1
    assert paths(server.writes) == ["/c", "/d"]


@pytest.mark.long
def test_a_deadline_counts_only_its_own_requests_and_no_approval(home, server):
    server.routes["/stall"] = server.stall
    server.routes["/slow"] = lambda hit: Reply(str(server.closing.wait(1.2)))

    def approve_slowly(store, hold):
        server.closing.wait(1.2)
        approve(store, hold)

    body = """
        async def in_a_group():
            async with asyncio.timeout(0.2), asyncio.TaskGroup() as group:
                group.create_task(client.get("/stall"))
        async def twice():
            await client.get("/")
            return await client.post("/")
        results = await asyncio.gather(
            asyncio.wait_for(asyncio.gather(client.get("/stall")), 0.2),
            in_a_group(),
            client.get("/slow"),
            asyncio.wait_for(twice(), 1),
            return_exceptions=True,
        )
        return [type(result).__name__ for result in results]
    """
    expected = ["TimeoutError", "TimeoutError", "Response", "Response"]
    assert on_a_client(home, server, body, approve_slowly) == expected
    assert home.replay().value == expected


def test_our_own_response_reads_like_a_librarys(home, server):
    link = '<http://a/?x=1,2>; rel="next last"; title="a, b", </first>;rel=first'
    server.routes = {"/": Reply("é", 404, {"Link": link}), "/bytes": b"\xff"}
    body = """
        r, binary = http.get(U), http.get(U + "/bytes").raise_for_status()
        links = {rel: link["url"] for rel, link in r.links.items()}
        contents = r.content.hex(), binary.content.hex()
        return r.status_code, r.ok, binary.ok, contents, links, attempt(r.raise_for_status)
    """
    links = {"next": "http://a/?x=1,2", "last": "http://a/?x=1,2", "first": "/first"}
    expected = [404, False, True, ["c3a9", "ff"], links, "HTTPError"]
    assert home.value(program(body, U=server.url)) == expected
