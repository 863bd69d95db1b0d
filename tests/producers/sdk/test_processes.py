"""The SDK in real processes, read back through the embedded store."""

import signal

from tests.commands import run_agent, sql, status


def test_a_parent_and_two_children_in_separate_processes_give_one_investigation():
    run_agent("""
        import os, subprocess, sys
        import aer

        if len(sys.argv) > 1:
            with aer.start_investigation(agent=sys.argv[1], parent=(sys.argv[2:] or [None])[0]) as child:
                child.log_step(intent="look")
        else:
            authority = {"delegated_by": "on-call", "permissions_scope": ["df"]}
            with aer.start_investigation("INC-7", agent="lead", authority=authority) as run:
                run.log_step(intent="delegate")
                subprocess.run([sys.executable, __file__, "disks", run.handoff()], check=True)
                subprocess.run([sys.executable, __file__, "logs"], env={**os.environ, "AER_PARENT": run.handoff()})
    """)
    assert sql("SELECT investigation_id, run_count, step_count, status FROM investigations") == [
        ("INC-7", 3, 3, "completed")
    ]
    assert sql("""
        SELECT c.agent, p.agent, c.authority_chain.principal, c.permissions_scope
        FROM contexts AS c JOIN runs AS p ON p.run_id = c.parent_run_id ORDER BY c.agent
    """) == [("disks", "lead", ["on-call", "lead"], ["df"]), ("logs", "lead", ["on-call", "lead"], ["df"])]


def test_a_forked_or_spawned_worker_goes_on_as_a_child_run():
    run_agent("""
        import multiprocessing
        import aer

        def work(run, how):
            run.log_step(intent=how)

        if __name__ == "__main__":
            with aer.start_investigation("INC-7", agent="lead") as run, run.step("parent"):
                for how in ("fork", "spawn"):
                    worker = multiprocessing.get_context(how).Process(target=work, args=(run, how))
                    worker.start()
                    worker.join()
    """)
    assert sql("""
        SELECT intent, step_count, status, parent_run_id IS NOT NULL, missing_events
        FROM steps JOIN runs USING run_id ORDER BY intent
    """) == [("fork", 1, "completed", 1, 0), ("parent", 1, "completed", 0, 0), ("spawn", 1, "completed", 1, 0)]
    assert status()["dead_letters"] == 0


def test_each_task_in_a_pool_closes_its_child_run_without_waiting_for_the_worker_to_exit():
    run_agent("""
        import multiprocessing
        import aer

        def work(run):
            return run.log_step()

        if __name__ == "__main__":
            with aer.start_investigation("INC-7", agent="lead") as run, multiprocessing.Pool(1) as pool:
                pool.map(work, [run] * 3, chunksize=1)
                pool.apply(int)  # so that the last task has been let go of
    """)
    assert sql("SELECT run_count, step_count, status FROM investigations") == [(4, 3, "completed")]


def test_what_was_logged_survives_sigkill_and_the_silent_run_is_abandoned(monkeypatch):
    source = """
        import os, aer
        run = aer.start_investigation(agent="rca")
        for _ in range(50):
            run.log_step()
        os.kill(os.getpid(), 9)
    """
    run_agent(source, status=-signal.SIGKILL)
    assert sql("SELECT status, step_count FROM runs") == [("running", 50)]
    monkeypatch.setenv("AER_ABANDON_AFTER", "1ms")
    assert sql("SELECT status, step_count FROM runs") == [("abandoned", 50)]


def test_importing_aer_loads_no_server_code():
    loaded = run_agent("""
        import sys, aer
        aer.start_investigation(agent="rca").close()
        print(*{name.partition(".")[0] for name in sys.modules})
    """).stdout.split()
    assert not {"faust", "clickhouse_connect", "chdb", "starlette", "click", "confluent_kafka", "urllib3"} & {*loaded}
