# A level whose actions are goals for the level `below`, from which it derives its action space and span length.
extends: level.yaml

params:
  name: top
  below: required
  attempts: 1

spaces:
  action: $below.goals.space

components:
  patience: {longest: $below.patience.ticks}
  spans:    {below: $below.name, below_attempts: $below.attempts}
