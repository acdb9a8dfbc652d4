# The base sub-graph of all skill-discovery methods. A method extends it with a `model` and two flows, which take
# windows of shape [batch, time] and `held`, the skill of each window:
#   fit(window, held, weight)    trains the model
#   pay(window, held)            returns the intrinsic reward of each window, or of each of its steps
params:
  features: null               # the observation indices that the method receives; null selects all
  position: null               # the observation indices of x and y
  hidden: [256, 256]
  lr: 3e-4
  n_step: 1
  span: $n_step                # the length of the windows passed to `fit`
  unit_skills: false           # whether continuous skills are normalized to unit length
  plans: false                 # whether it has a `planner`, and a flow aim(obs, goal, held) that returns a skill
  rescales: false              # whether it has a flow rescale(window), to run after each round of `fit`

spaces:
  observation: $env.observation_space
  skill: {type: Box, low: -1, high: 1, shape: [2]}
  sensed: $sensors.output_space

components:
  sensors:   {type: Select, input: $observation, keep: $features, locate: $position}
  model:     required
  optimizer: {type: Adam, of: $model, lr: $lr}

flows:
  sense(window):               # selects `features` from the observations and next observations
    - states = sensors(window.obs)
    - next_states = sensors(window.next_obs)
    - return states, next_states
