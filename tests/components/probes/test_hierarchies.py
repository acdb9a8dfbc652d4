import numpy as np
from gymnasium import spaces
from torch import tensor

from components.probes import Episodes, StateVisits, SubgoalPaths


def test_subgoal_paths_measure_distance_at_goal_end():
    path = np.array([[0.0, 0], [1, 0], [2, 0], [3, 0]])
    obs = {"achieved_goal": path, "desired_goal": np.full((4, 2), 9.0)}
    state = {"worker.renewed": np.array([True, False, True]), "worker.target": np.array([[2.0, 1], [2, 1], [3, 3]])}
    episodes = Episodes(inputs={}, obs=[obs], action=[], reward=[], state=[state], final_info=[{}])
    findings = SubgoalPaths(levels=["worker"]).measure(episodes)
    assert findings.numbers == {"worker_miss": (1 + 3) / 2}
    assert findings.figure["arrows"] == {"subgoals for worker": [[0, 0, 2, 1], [2, 0, 3, 3]]}


def test_state_visits_report_fraction_by_state():
    probe = StateVisits(states=spaces.Discrete(3, start=1))
    probe.record(tensor([1, 3, 3, 3]))
    findings = probe.measure(Episodes(inputs={}, obs=[], action=[], reward=[], state=[], final_info=[]))
    assert findings.figure["bars"] == {"1": 0.25, "2": 0, "3": 0.75}


def test_state_visits_ignore_excluded_states():
    visits = StateVisits(states=spaces.Discrete(2))
    visits.record(tensor([0, 1, 1]), exclude=tensor([True, True, False]))
    assert visits.counts.tolist() == [0, 1]
