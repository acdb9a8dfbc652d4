# An upper level of HAC, which adds hindsight actions and subgoal testing.
extends: hac_worker.yaml

params: {name: top, below: required}

spaces:
  action: $below.goals.space

components:
  patience: {longest: $below.patience.ticks}
  spans:    {below: $below.name, below_attempts: $below.attempts}
  tester:   {rate: 0.3}
  relabel:
    type: Chain
    of:
      - {type: HindsightAction, goals: $below.goals}
      - {type: HindsightGoal, goals: $goals}
      - {type: SubgoalPenalty, penalty: $attempts}
