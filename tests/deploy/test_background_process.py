import subprocess
import time

import psutil

from deploy.local.process import PID_FILE, BackgroundProcess


def test_a_stranger_with_the_recorded_pid_is_left_alone(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        (tmp_path / PID_FILE).write_text(str(stranger.pid))
        process = BackgroundProcess(tmp_path)
        assert process.pid is None
        process.stop()
    assert stranger.returncode == 0


def test_a_zombie_counts_as_stopped(tmp_path):
    parent = BackgroundProcess(tmp_path)
    parent.spawn(["sleep", "60"])
    pid = parent.pid

    BackgroundProcess(tmp_path).stop()

    while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.01)
    assert parent.pid is None
    parent.stop()
    assert not psutil.pid_exists(pid)


def test_a_process_that_ignores_the_request_to_stop_is_killed(tmp_path):
    process = BackgroundProcess(tmp_path)
    process.spawn(["sh", "-c", "trap '' TERM; echo deaf; exec sleep 600"])
    pid = process.pid
    while not process.log_file.read_text():
        time.sleep(0.01)

    process.stop(grace_s=0.05)

    assert not psutil.pid_exists(pid)
