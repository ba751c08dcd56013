"""Times noskew beside its peers: the server on one core, wrk on another, in interleaved rounds."""

import argparse
import os
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import client
import numpy as np
import servers
from bodies import KEY_HEADER, Request, real_rows
from contenders import KEY, NOSKEW, PEERS, WORKS, YARDSTICK, Contender, Server, Work
from markdown_table import print_table
from servers import Setup

_START = "start"  # is chosen like a work, and measures the time to a first answer, and memory
_STARTS = 3
_QUICK_PEERS = ["fastapi", "mosec", "mosec-batching"]
_QUICK_WORKS = [name for name, work in WORKS.items() if work.connections > 1]
_PROMPT_MS = 1.0  # a peer that waits to fill a batch takes longer over a lone request

Data = dict[str, np.ndarray]  # real rows, by model
Measures = dict[str, float]
Results = dict[tuple[Contender, Work], Measures]


def _medians(samples: list[Measures]) -> Measures:
    return {name: median(sample[name] for sample in samples) for name in samples[0]}


def measure_start(server: Server, data: Data) -> Measures:
    """Each server runs alone for this, since processes share the pages of their libraries."""
    contender = Contender(server, server.formats[0])
    works = WORKS["row"], WORKS["image"]
    requests = [contender.request(work, data[work.model][:1]) for work in works]
    samples = []
    for _ in range(1 + _STARTS):
        setup = Setup(servers.free_port())
        launch = server.launch(setup)
        started = time.perf_counter()
        with servers.running(launch) as megabytes:
            for request in requests:
                client.wait_until_answered(setup.port, request)
            samples.append({"seconds": time.perf_counter() - started, "MB": megabytes()})
    return _medians(samples[1:])  # the first start fills the disk cache


def _refuses_a_wrong_key(port: int, request: Request) -> bool:
    try:
        client.ask(port, request._replace(headers=request.headers | {KEY_HEADER: "wrong"}))
    except client.RefusedError:
        return True
    return False


def check_answers(ports: dict[Contender, int], work: Work, data: Data) -> None:
    """All must give the same answers, and those that are said to check the key must do so."""
    expected = None
    for contender, port in ports.items():
        request = contender.request(work, data[work.model][: work.rows])
        client.wait_until_answered(port, request)
        answers = client.ask(port, request)
        if expected is None:
            expected = answers
        if contender.server is not YARDSTICK:
            np.testing.assert_allclose(answers, expected, atol=1e-3, err_msg=contender.title)
        must_refuse = work.is_record and contender.server.checks_key
        if must_refuse and not _refuses_a_wrong_key(port, request):
            sys.exit(f"{contender.title} does not check the key")


def measure_load(
    contenders: list[Contender], works: list[Work], data: Data, key: str, rounds: int, seconds: int
) -> Results:
    samples: dict[tuple[Contender, Work], list[Measures]] = defaultdict(list)
    random = np.random.default_rng(0)
    with ExitStack() as stack:
        setups: dict[Server, Setup] = {}
        for server in dict.fromkeys(each.server for each in contenders):
            setups[server] = Setup(servers.free_port(), key)
            stack.enter_context(servers.running(server.launch(setups[server])))
        ports = {each: setups[each.server].port for each in contenders}
        for work in works:
            check_answers(ports, work, data)
        for number in range(1, rounds + 1):
            for work in works:
                print(f"round {number} of {rounds}: {work.title}", file=sys.stderr)
                count = 256 if work.rows < 64 else 12
                sizes = random.integers(1 if work.is_mixed else work.rows, work.rows + 1, count)
                batches = [random.choice(data[work.model], size) for size in sizes]
                for contender, port in ports.items():
                    requests = [contender.request(work, rows) for rows in batches]
                    measures = client.load(port, requests, work.connections, seconds)
                    samples[contender, work].append(measures)
    return {case: _medians(measures) for case, measures in samples.items()}


def print_figures(contenders: list[Contender], works: list[Work], results: Results) -> None:
    def figure(contender: Contender, work: Work) -> str:
        measures = results.get((contender, work))
        if measures is None:
            return ""
        return f"{measures['rate']:,.0f}" if work.connections > 1 else f"{measures['median']:.3f}"

    titles = [work.title if work.connections > 1 else f"{work.title}, ms" for work in works]
    rows = [[each.title, *(figure(each, work) for work in works)] for each in contenders]
    print_table(["Server", *titles], rows)


def print_ratios(contenders: list[Contender], works: list[Work], results: Results) -> None:
    """JSON is compared with JSON, and binary with binary."""

    def ratio(own: Contender, peers: list[Contender], work: Work) -> str:
        rates = {each: results[each, work]["rate"] for each in peers if (each, work) in results}
        if not rates:
            return ""
        best = max(rates, key=lambda peer: rates[peer])
        return f"{results[own, work]['rate'] / rates[best]:.2f} ({best.title})"

    def tail(own: Contender, work: Work) -> str:
        measures = results.get((own, work))
        return f"{measures['p99'] / measures['median']:.1f}" if measures else ""

    def is_prompt(peer: Contender) -> bool:
        lone = results.get((peer, WORKS["lone-row"]))
        return lone is not None and lone["median"] < _PROMPT_MS

    all_peers = [each for each in contenders if each.server not in (NOSKEW, YARDSTICK)]
    rows = []
    for own in (each for each in contenders if each.server is NOSKEW):
        peers = [each for each in all_peers if each.is_binary == own.is_binary]
        groups = {
            "the best peer": peers,
            f"the best that answers a lone row in {_PROMPT_MS:g} ms": list(
                filter(is_prompt, peers)
            ),
        }
        for title, group in groups.items():
            if group:
                ratios = [ratio(own, group, work) for work in works]
                rows.append([f"{own.title} over {title}", *ratios])
        rows.append([f"{own.title}, p99 over median", *(tail(own, work) for work in works)])
    print_table(["Ratio", *(work.title for work in works)], rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--data", type=Path, required=True, help="has boston/boston_housing.npz and mnist/")
    option("--peer", nargs="+", action="extend", choices=PEERS, help="default: all")
    option("--work", nargs="+", action="extend", choices=[*WORKS, _START], help="default: all")
    option("--rounds", type=int, help="default: 5")
    option("--seconds", type=int, default=1, help="for each server and work in a round; default: 1")
    option("--quick", action="store_true", help="default to the best peers, under load, 3 rounds")
    options = parser.parse_args()
    options.peer = options.peer or (_QUICK_PEERS if options.quick else list(PEERS))
    options.work = options.work or (_QUICK_WORKS if options.quick else [*WORKS, _START])
    options.rounds = options.rounds or (3 if options.quick else 5)
    return options


def main() -> None:
    options = parse_options()
    servers.SCRATCH.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, {servers.CLIENT_CORE})
    data = real_rows(options.data)
    chosen = [NOSKEW, *(server for name, server in PEERS.items() if name in options.peer)]
    works = [work for name, work in WORKS.items() if name in options.work]
    contenders = [Contender(server, form) for server in chosen for form in server.formats]
    json_contenders = [each for each in contenders if not each.is_binary]
    if not any(each.is_binary and each.server is not NOSKEW for each in contenders):
        contenders = json_contenders

    # The servers are started anew for the record, because all other works run without a key.
    results: Results = {}
    duration = options.rounds, options.seconds
    row_works = [work for work in works if not work.is_record]
    if row_works:
        results |= measure_load(contenders, row_works, data, "", *duration)
    record_works = [work for work in works if work.is_record]
    if record_works:
        results |= measure_load(json_contenders, record_works, data, KEY, *duration)

    if works:
        print(f"Requests a second, on Python {servers.python_version()}\n")
        print_figures(contenders, works, results)
        print_ratios(contenders, [work for work in works if work.connections > 1], results)
    if _START in options.work:
        rows = []
        for server in chosen:
            start = measure_start(server, data)
            rows.append([server.title, f"{start['seconds']:.2f}", f"{start['MB']:.0f}"])
        print_table(["Server", "Start, s", "PSS, MB"], rows)


if __name__ == "__main__":
    main()
