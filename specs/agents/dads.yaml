# DADS with the hyperparameters of off-DADS (Sharma et al. 2020). Extend it with `env` and `run`.
extends: skills.yaml

params:
  rivals: 100                  # alternative skills in the denominator of the reward (L in the paper)
  plan_hold: 10                # env steps between planner calls

components:
  method: {use: ../methods/dads.yaml, rivals: $rivals, plan_hold: $plan_hold}
