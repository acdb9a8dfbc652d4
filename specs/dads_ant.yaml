# DADS trains the Ant to walk in every direction without the env reward. Tuned for a laptop CPU.
extends: agents/skills_ant.yaml

run: {steps: 240_000, checkpoint_every: 80_000}

params:
  heading: $env.heading
  model_lr: 3e-3
  rivals: 32
  plan_hold: 10
  # The length scale of the model's covariance.
  spread: 0.35

components:
  method:
    use: methods/dads.yaml
    rivals: $rivals
    plan_hold: $plan_hold
    model: {type: LinearDynamics, state: $method.sensed, hide: $method.sensors.located, skill: $skill_space,
            scale: {type: BalancedScale, length: $spread}}
    planner: {max_norm: 1}
