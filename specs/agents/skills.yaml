# Skill discovery: a skill-conditioned policy is trained on the intrinsic reward of a method from methods/.
# Extend it with `env`, `run`, a method and hyperparameters. The defaults are those of off-DADS.
run:
  best_metric: skills/cells    # state coverage; the env's return does not measure skills

params:
  position: $env.position      # the observation indices of x and y
  features: $position          # the indices that the method receives; null selects all
  blind_to: $position          # the indices hidden from the policy
  heading: null                # set to $env.heading to give the policy its inputs in the body's heading frame
  hold: null                   # env steps between skill samples; null samples once per episode
  hidden: [512, 512]
  lr: 3e-4
  tau: 0.005
  temperature: 0.1
  batch_size: 256
  gamma: 0.99
  n_step: 1
  capacity: 10_000
  warmup_steps: 2000
  train_every: 500
  updates_per_step: 0.128
  relabel_share: 0             # the fraction of each batch that is relabeled with a new skill
  skill_gain: 1                # the scale factor of the skill in the policy input
  model_updates: 8             # per `train_every` env steps
  model_lr: 3e-4

spaces:
  observation: $env.observation_space
  action: $env.action_space
  skill_space: {type: Box, low: -1, high: 1, shape: [2]}

components:
  prior:      {type: SkillPrior, space: $skill_space, unit: $method.unit_skills}
  timer:      {type: Timer, period: $hold}
  method:     {use: ../methods/dads.yaml, observation: $observation, skill: $skill_space, features: $features,
               position: $position, hidden: $hidden, lr: $model_lr, n_step: $n_step}
  body:       {type: HeadingFrame, input: $observation, skill: $skill_space, drop: $blind_to, heading: $heading,
               position: $position}
  normalizer: {type: RunningNormalizer, input: $body.output_space}
  view:       {type: Concatenate, inputs: [$normalizer.output_space, $skill_space], gains: [1, $skill_gain]}
  learner:
    use: ../learners/sac.yaml
    observation: $view.output_space
    action: $action
    hidden: $hidden
    lr: $lr
    tau: $tau
    temperature: {initial: $temperature, learned: false}
    reward_scaler: {min_magnitude: 0}    # intrinsic rewards start near 0, and must not be amplified

  memory:        {type: Replay, capacity: $capacity}
  sampler:       {type: WindowSampler, of: $memory, length: $n_step, within: skill}
  model_sampler: {type: WindowSampler, of: $memory, length: $method.span, within: skill, fields: [obs, next_obs, skill]}
  returns:       {type: NStepReturns, gamma: $gamma}

state:
  skill: $skill_space
  age: int                     # the step counter of `timer`

flows:
  see(obs, held):              # builds the policy input from an observation and the current skill, `held`
    - visible_obs = body(obs)
    - normalized_obs = normalizer(visible_obs)
    - projected_skill = prior.project(held)
    - local_skill = body.to_local(obs, projected_skill)
    - policy_input = view(normalized_obs, local_skill)
    - return policy_input
  fit(window, weight=1):
    - rotated_window = body.rotate_randomly(window)
    - window_skill = prior.held(rotated_window.skill)
    - method.fit(rotated_window, window_skill, weight)

events:
  draw_skill:
    at: act
    do:
      - age, is_due = timer(age)
      - skill = prior.sample() if is_due
  replan:
    at: act
    when: $method.plans
    do:
      - skill = method.aim(obs, goal, skill)
  choose:
    at: act
    do:
      - policy_input = see(obs, skill)
      - action = learner.act(policy_input)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, action=action, next_obs=next_obs, skill=skill)
  normalize:
    at: step
    do:
      - visible_obs = body(obs)
      - normalizer.update(visible_obs)
  train_model:
    at: {every: $train_every, after: $warmup_steps}
    times: $model_updates
    do:
      - window = model_sampler.sample($batch_size)
      - fit(window)
  rescale:
    at: {every: $train_every, after: $warmup_steps}
    when: $method.rescales
    do:
      - window = model_sampler.sample($batch_size)
      - method.rescale(window)
  train_skills:
    at: {every: $train_every, after: $warmup_steps, rate: $updates_per_step}
    do:
      - window = sampler.sample($batch_size)
      - window_skill = prior.held(window.skill, $relabel_share)
      - rewards = method.pay(window, window_skill)
      - batch = returns(window, rewards)
      - policy_input = see(batch.obs, window_skill)
      - next_policy_input = see(batch.next_obs, window_skill)
      - learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input)
      - log(skill_reward=rewards)

modes:
  follow:
    inputs: {skill: $skill_space}
    events: [choose]
    probes:
      separation: {type: SkillSeparation, skill: $prior, position: $position}
      skills: {type: SkillCoverage, skill: $prior, position: $position}
  plan:
    when: $method.plans
    inputs: {goal: $method.planner.goal_space}
    events: [replan, choose]
    probes:
      planner: {type: GoalReaching, position: $position}
