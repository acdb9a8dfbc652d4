from components.probes import Findings, GoalReaching, ProbeProtocol, SkillSeparation, uses_exploration
from tests.components.skill_models import THREE_SKILLS


class UserProbe:
    """A probe that does not inherit from `Probe`."""

    def trials(self):
        return 0, {}

    def measure(self, episodes):
        return Findings({})


def test_probe_protocol_is_structural():
    assert isinstance(UserProbe(), ProbeProtocol)
    assert isinstance(GoalReaching(position=[0]), ProbeProtocol)
    assert not isinstance(object(), ProbeProtocol)


def test_uses_exploration_reads_flag_of_built_in_probe():
    assert uses_exploration(SkillSeparation(skill=THREE_SKILLS, position=[0]))
    assert not uses_exploration(GoalReaching(position=[0]))


def test_uses_exploration_treats_flag_of_user_probe_as_optional():
    probe = UserProbe()
    assert not uses_exploration(probe)
    probe.explores = True
    assert uses_exploration(probe)
