# A manager with HIRO's off-policy correction (Nachum et al. 2018).
extends: manager.yaml

components:
  relabel: {type: OffPolicyCorrection, goals: $below.goals, score: $below.score}
