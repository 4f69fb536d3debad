"""Which differences between a stored tool result and today's may pass."""

from datetime import UTC, datetime

import pytest

from vftui.clients.replay.noise import Written, noise_between, values_in

THEN, NOW = (datetime(2031, 3, day, hour, 5, tzinfo=UTC).timestamp() for day, hour in ((4, 9), (6, 17)))


def noise(old, new):
    return noise_between(Written(old, THEN, THEN + 30), Written(new, NOW, NOW + 30))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "Chunk ID: 4f1c2a\nWall time: 0.0512 seconds\nProcess exited with code 0\nOutput:\n42",
            "Chunk ID: b90e77\nWall time: 0.1000 seconds\nProcess exited with code 0\nOutput:\n42",
        ),
        ("root@3f2a9c81d0e4:/app# ls", "root@77aa01bc2d9f:/app# ls"),
        ("-rw-r--r-- 1 root root 3 Mar  4 09:05 a.txt", "-rw-r--r-- 1 root root 3 Mar  6 17:05 a.txt"),
        ("drwxr-xr-x 2 root root 40 Jan 12 03:00 src", "drwxr-xr-x 2 root root 40 Feb  1 23:59 src"),
        ("===== 3 passed in 0.12s =====", "===== 3 passed in 1.07s ====="),
        ("Ran 4 tests in 0.003s", "Ran 4 tests in 0.010s"),
        ("a took 0.412s\nb took 0.733s", "a took 0.401s\nb took 0.795s"),
        ("real\t0m0.104s", "real\t0m0.230s"),
        ("Tue Mar  4 09:05:11 UTC 2031", "Thu Mar  6 17:05:02 UTC 2031"),
        ("2031-03-04T09:05:11.123456+00:00 started", "2031-03-06T17:05:02.000111+00:00 started"),
        ("2031-03-04 11:05:11+02:00", "2031-03-06 19:05:02+02:00"),
        (rf'{{"output": "ok\n{THEN + 1}\n"}}', rf'{{"output": "ok\n{NOW + 2}\n"}}'),
        (f"{THEN + 1:.6f}", f"{NOW + 2:.6f}"),
    ],
)
def test_noise_passes(old, new):
    assert noise(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/tmp/tmp.Xk29fLq0aZ", "/tmp/tmp.9dPwm1TTbe"),
        ("id 0b6f3c1e-8d55-4a37-9a0e-3d1f0c2b7e11", "id 7c1d9e02-11ab-4f6c-8e3b-aa90d4c5f622"),
        ("What is 425332 + 1?", "What is 90210 + 1?"),
        ("===== 3 passed in 0.12s =====", "===== 2 passed in 0.12s ====="),
        ("-rw-r--r-- 1 root root 3 Mar  4 09:05 a.txt", "-rw-r--r-- 1 root root 4 Mar  6 17:05 a.txt"),
        ("The train leaves at 14:35.", "The train leaves at 21:10."),
        ("Your booking is for 2031-07-19.", "Your booking is for 2031-08-02."),
        ("Boil it for 300 seconds.", "Boil it for 480 seconds."),
        ("Ann finished the race in 20.5 seconds.", "Ann finished the race in 12.1 seconds."),
        ("The request took 200000 ms.", "The request took 950000 ms."),
        ("a took 0.412s\nb took 0.733s", "a took 0.801s\nb took 0.395s"),
        ("account 1234567890", "account 1987654321"),
        ("Chunk ID: 4f1c2a\nOutput:\n42", "Chunk ID: b90e77\nOutput:\n43"),
        ("Chunk ID: 4f1c2a", "Chunk ID: b90e77\nand more"),
    ],
)
def test_anything_else_is_a_real_difference(old, new):
    assert noise(old, new) is None


def test_a_simulated_user_measures_nothing():
    old, new = Written("It took 2.5s.", THEN, THEN + 30), Written("It took 3.5s.", NOW, NOW + 30)
    assert noise_between(old, new) and noise_between(old, new._replace(is_prose=True)) is None


@pytest.mark.parametrize(
    ("reply", "repeats"),
    [
        ("It is 9:05 now.", True),
        ("touch -d 09:05:11 a", True),
        ("All 3 tests pass.", False),
        ("In an hour it is 10:05.", True),
        ("That is **32711** seconds.", True),
        ("print(a[10:20])", False),
    ],
)
def test_a_reply_that_uses_the_noise_is_told_from_one_that_does_not(reply, repeats):
    [found] = noise("It is 09:05:11.", "It is 17:05:02.")
    assert bool(found.stale_values() & values_in(reply)) == repeats
