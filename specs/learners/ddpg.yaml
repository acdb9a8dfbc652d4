# DDPG (Lillicrap et al. 2016): TD3 without twin critics, target smoothing or delayed actor updates.
extends: td3.yaml

components:
  critic: {ensemble: 1}
  smoothing: {std: 0}
  delay: {period: 1}
